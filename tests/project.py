"""A user's working folder: a small dataset, a config, and ways to run it."""

import csv
import json
import runpy
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq
import yaml
from PIL import Image
from snakemake import cli
from snakemake.script import PythonScript

from mmices.config.loading import load_config
from mmices.errors import InputError
from mmices.workflow.job import cause_in
from mmices.workflow.predictions import target_predictions
from mmices.workflow.requests import make_plan
from tests.goldens import GOLDENS, spec
from tests.needs import ROOT

GPU_RULES = {
    "extract_features",
    "extract_draft_features",
    "encode_images",
    "infer",
    "probe_model",
    "compare_engines",
    "adopt_answers",
}
QUESTIONS = [
    "What color is the circle?",
    "Is this a square?",
    "How many shapes are there?",
    "What's the background color?",
]
ANSWERS = ["red", "yes", "2", "blue", "no", "3", "green"]


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def write_dataset(support_images=12, query_images=3):
    """Two questions on each image, in the current folder. Every row has a caption as well."""
    Path("photos").mkdir(exist_ok=True)
    rows = []
    for number in range(support_images + query_images):
        image = Image.new("RGB", (40, 32), (number * 53 % 256, number * 101 % 256, number * 197 % 256))
        image.paste((255 - number * 13 % 256, number * 29 % 256, 90), (number % 20, 4, number % 20 + 14, 20))
        image.putpixel((0, 0), (number % 256, number // 256, 0))
        image.save(f"photos/{number}.png")
        rows += [
            {
                "id": f"{number}-{which}",
                "image": f"{number}.png",
                "question": QUESTIONS[(number + which) % 4],
                "answers": ANSWERS[(2 * number + which) % 7],
                "captions": [f"a {ANSWERS[number % 7]} shape on a wall", f"shape {number} in the sky"],
            }
            for which in range(2)
        ]
    write_lines("train.jsonl", rows[: 2 * support_images])
    write_lines("test.jsonl", rows[2 * support_images :])


def _forget_mlflows_stores():
    """MLflow keeps a store open by its address, which is the same in every working folder."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from mlflow.tracking._tracking_service.utils import _tracking_store_registry

    SqlAlchemyStore._engine_map.clear()
    _tracking_store_registry._get_store_with_resolved_uri.cache_clear()


def _unrendered():
    return mock.patch("matplotlib.figure.Figure.savefig", lambda figure, path, **options: Path(path).touch())


class Project:
    """Lives in the current folder. Change `config`, then run."""

    def __init__(self, text_encoder):
        write_dataset()
        self.after = {}  # by rule, what to do when one of its jobs has ended
        self.config = {
            "encoders": {"image": str(GOLDENS / "clip"), "text": str(text_encoder)},
            "datasets": {
                "mine": {"task": "vqa", "support": "train.jsonl", "queries": "test.jsonl", "images": "photos"}
            },
            "models": {"tiny": spec("of4b")},
            "experiments": {
                "try": {"models": ["tiny"], "datasets": ["mine"], "methods": ["random"], "shots": [2], "k": [8]}
            },
        }

    @property
    def experiment(self):
        return self.config["experiments"]["try"]

    def write(self):
        Path("my.yaml").write_text(yaml.safe_dump(self.config))

    def save(self):
        self.write()
        return load_config([Path("my.yaml")])

    def plan(self, *targets):
        return make_plan(self.save(), targets or ["try"])

    def run(self, *targets, options=(), tracking=False, figures=False):
        """Snakemake on the real rules, with jobs in this process to spare their start-up. Returns those that ran.

        Without `figures`, a figure is built but its files stay empty: rendering them takes a sixth of a run.
        """
        self.write()
        self.ran = []
        failures = []

        def execute(script, file, edit=False):
            if script.rulename == "log_to_mlflow":
                if not tracking:
                    Path(script.output[0]).write_text("{}")
                    return
                _forget_mlflows_stores()
            self.ran.append(script.rulename)
            rendering = _unrendered() if script.rulename == "draw_figure" and not figures else nullcontext()
            try:
                with rendering, mock.patch.object(sys, "path", sys.path.copy()):  # which each script extends
                    runpy.run_path(file)
            except SystemExit:
                failures.append(cause_in(Path(script.log[0])))
                raise subprocess.CalledProcessError(1, file) from None
            self.after.get(script.rulename, lambda: None)()

        arguments = [*map(str, targets or ["try"]), "--cores", "1", "--snakefile", str(ROOT / "Snakefile")]
        parser, parsed = cli.parse_args([*arguments, "--configfile", "my.yaml", *map(str, options)])
        handler = signal.getsignal(signal.SIGTERM)
        try:
            with mock.patch.object(PythonScript, "execute_script", execute):
                assert cli.args_to_api(parsed, parser)
        except SystemExit as stop:
            message = failures[0] if failures else str(stop.code)
            raise (AssertionError if "Traceback" in message else InputError)(message) from None
        finally:
            signal.signal(signal.SIGTERM, handler)
        return set(self.ran)

    def computed_by(self, *targets, **options):
        """How many prompts a model answered in the run."""
        before = stored_predictions()
        self.run(*targets, **options)
        return stored_predictions() - before

    def predictions(self, target="try"):
        return list(target_predictions(self.save(), target))

    def command(self, *arguments, **options):
        self.write()
        return mmices(*arguments, "--configfile", "my.yaml", **options)


def stored_predictions(folder="."):
    return sum(pq.read_metadata(chunk).num_rows for chunk in Path(folder).glob("results/predictions/*/*.parquet"))


def table(name="try", folder="."):
    with Path(folder, "results", "tables", f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def executable(name):
    return str(Path(sys.executable).with_name(name))


def mmices(*arguments, status=0, program="mmices", **options):
    done = subprocess.run([executable(program), *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout[-1000:] + done.stderr[-2500:]
    return done
