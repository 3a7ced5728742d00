"""A new task, method, setting, metric, family or back end is one record, and cannot silently be another."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from mmices.errors import InputError
from mmices.picture import BLANK
from mmices.prompts.settings import SETTINGS, Setting
from mmices.reporting.samples import read_samples
from mmices.selection.methods import METHODS
from tests.needs import ROOT
from tests.project import read_lines, table, write_lines

ADDITIONS = {
    "tasks.py": """
import dataclasses
TASKS["naming"] = dataclasses.replace(TASKS["vqa"], name="naming", answers_column="names")
""",
    "selection/methods.py": """
METHODS["last"] = Method("last", "The last", lambda problem: [np.arange(24)[::-1]] * len(problem.pool.query_ids))
""",
    "prompts/settings.py": """
SETTINGS["loud"] = Setting("loud", demonstration=lambda example, _: example._replace(answer=example.answer.upper()))
""",
    "metrics/metrics.py": """
METRICS["length"] = Metric("length", "Letters", per_query(lambda prediction, answers: len(prediction)))
""",
    "models/families/parrot.py": """
from typing import ClassVar
from mmices.models.family import Family
from mmices.options.models import ModelOptions

class Options(ModelOptions):
    engine: ClassVar[str] = "remote"
    says: str

FAMILY = Family("parrot", Options, {"remote": "echo"})
""",
    "backends/echo.py": """
from mmices.backends.backend import Backend, Prediction
from mmices.prompts.prompt import Request

class Echo:
    facts = {}
    dtype_for = staticmethod(lambda model: None)

    def __init__(self, model, images):
        self.says = model.options.says

    def request(self, prompt):
        return Request(prompt.query.id, prompt.demonstrations[0].answer, prompt.images, 1)

    def answer(self, prompts, requests):
        for index, request in enumerate(requests):
            yield [(index, Prediction(self.says + request.text, log_probabilities=[-1, -2]))]

    def restore(self, stored):
        return stored

BACKEND = Backend("echo", "mmices.backends.echo:Echo", on_gpu=False)
""",
}


@pytest.mark.slow
def test_each_kind_takes_one_file(project, tmp_path_factory, monkeypatch):
    checkout = tmp_path_factory.mktemp("checkout")
    for name in ("src", "workflow", "profiles", "envs"):
        shutil.copytree(ROOT / name, checkout / name)
    for name in ("Snakefile", "config.yaml"):
        shutil.copy(ROOT / name, checkout)
    for name, text in ADDITIONS.items():
        with (checkout / "src/mmices" / name).open("a") as file:
            file.write(text)
    monkeypatch.setenv("PYTHONPATH", str(checkout / "src"))
    for name in ("train.jsonl", "test.jsonl"):
        write_lines(name, [row | {"names": row["answers"] + "x"} for row in read_lines(name)])
    project.config["datasets"]["mine"] |= {"task": "naming", "metric": "length"}
    project.config["models"] = {"polly": {"family": "parrot", "says": "oh "}}
    project.experiment.update(models=["polly"], methods=["last"], settings=["loud"])

    said = project.command("run", "try")
    assert "The last, loud" in said.stdout
    assert "mine: Letters on 6 queries" in said.stdout
    assert table()[0]["mean"] == str(float(len("oh 3X")))
    assert '"prediction": "oh 3X"' in project.command("predictions", "try").stdout
    assert "computed 0 of 6" in project.command("run", "try", "-R", "infer_locally").stderr
    assert "length" in project.command("score", "--help").stdout


@pytest.mark.parametrize(
    ("records", "name", "forgotten", "message"),
    [
        (SETTINGS, "random-words", {"seeded": False}, "needs seeded=True"),
        (METHODS, "fixed", {"seeded": False}, "needs seeded=True"),
        (METHODS, "mmr", {"uses_k": False}, "needs uses_k=True"),
        (METHODS, "rices", {"features": ()}, "needs 'image' in features"),
    ],
)
def test_a_record_that_omits_what_it_uses_is_refused(project, monkeypatch, records, name, forgotten, message):
    monkeypatch.setitem(records, name, replace(records[name], **forgotten))
    project.experiment.update({"settings" if records is SETTINGS else "methods": [name], "models": ["copy-last"]})
    with pytest.raises(InputError, match=message):
        project.run()


def test_a_prompt_file_holds_any_change(project, monkeypatch):
    def change(example, replacements):
        return example._replace(images=(BLANK, *example.images), question="")

    monkeypatch.setitem(SETTINGS, "odd", Setting("odd", demonstration=change, query=change))
    project.experiment.update(settings=["odd"], shots=[1])
    project.run()
    [scores] = Path("results/scores").iterdir()
    for sample in read_samples(scores).values():
        assert sample.text.count("<image><image>Question: Short answer:") == 2
        assert sample.query.images[0] == BLANK != sample.query.images[1]
