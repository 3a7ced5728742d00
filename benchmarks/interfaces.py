"""Each feature through the workflow and the library, on a small and a large input.

Models and encoders are tiny, and the server is a mock, so that our own share shows.
"""

import json
import random
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from PIL import ExifTags, Image

import mmices
from benchmarks import measuring
from benchmarks.measuring import figure, seconds
from mmices.selection.methods import METHODS
from tests.chat_models import write_chat_model
from tests.chat_server import chat_server
from tests.encoders import write_clip_with_text, write_text_encoder
from tests.project import write_lines

SIZES = {"small": (40, 10), "large": (2000, 500)}  # pictures of the support set and of the queries
_ROWS_A_PICTURE = 5
_WORDS = "what is the colour of this man dog cat holding on in table red two yes no sitting many how there".split()  # noqa: SIM905
_LABELS = [f"class {number}" for number in range(10)]
_OWN_CODE = """
def pick(query, support, shots, rng):
    return (-support.image_similarity(query)).argsort(kind="stable")

def shout(demonstration, rng):
    return demonstration.replace(answer=demonstration.answer.upper())

def same_start(prediction, answers):
    return 100 * (prediction[:1] == answers[0][:1])
"""


def _photo(rng: random.Random, path: Path, size: tuple[int, int] = (640, 480), **options: Any) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.frombytes("RGB", (32, 24), rng.randbytes(2304)).resize(size).save(path, **options)
    return str(path)


def _write_data(support: int, queries: int) -> None:
    """The same pictures as an imagefolder, as rows of questions and captions, and embedded in Parquet."""
    rng = random.Random(0)
    for side, count in (("train", support), ("test", queries)):
        pictures = [_photo(rng, Path(side, _LABELS[number % 10], f"{number}.jpg")) for number in range(count)]
        rows = [
            {
                "image": picture,
                "question": " ".join(rng.choices(_WORDS, k=6)) + "?",
                "answers": rng.choice(_WORDS),
                "captions": " ".join(rng.choices(_WORDS, k=10)),
                "kind": f"kind {which % 2}",
            }
            for picture in pictures
            for which in range(_ROWS_A_PICTURE)
        ]
        write_lines(f"{side}.jsonl", rows)
        embedded = [row | {"image": {"bytes": Path(row["image"]).read_bytes()}} for row in rows[::_ROWS_A_PICTURE]]
        pq.write_table(pa.Table.from_pylist(embedded), f"{side}.parquet", row_group_size=100)
    Path("own.py").write_text(_OWN_CODE)


def _config(parts: dict[str, str]) -> dict[str, Any]:
    rows = {"support": "train.jsonl", "queries": "test.jsonl"}

    def experiment(model: str, dataset: str, methods: Any = "random", **more: Any) -> dict[str, Any]:
        return {"models": model, "datasets": dataset, "methods": methods, "shots": 4, **more}

    return {
        "encoders": {"image": parts["image"], "text": parts["text"]},
        "models": {
            "fast": {"family": "transformers", "path": parts["model"], "max_new_tokens": {"vqa": 5}},
            "general": {"family": "transformers", "path": parts["model"], "max_new_tokens": {"vqa": 5}}
            | {"engine": "general"},
            "served": {"family": "openai", "url": parts["url"], "name": "my-model"},
        },
        "datasets": {
            "rows": {"task": "vqa", **rows},
            "parquet": {"task": "vqa", "support": "train.parquet", "queries": "test.parquet"},
            "grouped": {"task": "vqa", **rows, "group": "kind", "breakdown": "kind"}
            | {"metric": ["exact", "f1", "own.py:same_start"]},
            "captions": {"task": "caption", **rows, "metric": ["cider", "bleu4", "rouge-l"]},
            "classes": {"task": "choice", "support": "train", "queries": "test"}
            | {"metric": ["accuracy", "macro-f1", "auc"]},
        },
        "methods": {"own": {"function": "own.py:pick", "features": ["image"], "seeded": False}},
        "settings": {"own": {"function": "own.py:shout", "seeded": False}},
        "experiments": {
            "rows": experiment("copy-last", "rows"),
            "parquet": experiment("copy-last", "parquet"),
            "groups-and-metrics": experiment("copy-last", "grouped"),
            "caption-metrics": experiment("copy-last", "captions"),
            "every-method": experiment("copy-last", "rows", [*METHODS, "own"]),
            "settings": experiment("copy-last", "rows", settings=["other-answer", "random-question", "own"]),
            "fast-engine": experiment("fast", "rows"),
            "many-shots": experiment("fast", "rows", "fixed", shots=32),
            "ranking": experiment("fast", "classes"),
            "general-engine": experiment("general", "rows"),
            "server": experiment("served", "rows"),
        },
    }


def _jobs() -> dict[tuple[str, str], float]:
    """Seconds by rule and log, from Snakemake's records. A job has a record for each of its outputs."""
    records = (json.loads(file.read_text()) for file in Path(".snakemake/metadata").rglob("*") if file.is_file())
    return {(record["rule"], str(record["log"])): record["endtime"] - record["starttime"] for record in records}


def _slowest_rules(earlier: dict[tuple[str, str], float]) -> str:
    spent: Counter[str] = Counter()
    for (rule, _), time in _jobs().items() - earlier.items():
        spent[rule] += time
    return ", ".join(f"{rule} {time:.1f}" for rule, time in spent.most_common(3))


def _workflow(size: str, experiments: list[str]) -> None:
    commands = {name: ("run", name) for name in experiments}
    commands["report"] = ("run", "report")
    commands["nothing to do"] = ("run", "every-method")
    commands |= {name: (name, "every-method") for name in ("plan", "predictions")}
    for name, command in commands.items():
        earlier = _jobs()
        time, _ = measuring.mmices(*command, "--configfile", "my.yaml")
        figure(f"{size}, workflow, {name}", time, _slowest_rules(earlier))


def _library(size: str, parts: dict[str, str]) -> None:
    def timed(name: str, work: Callable[[], Any]) -> Any:
        found = []
        figure(f"{size}, library, {name}", seconds(lambda: found.append(work())))
        return found[0]

    encoders = {"image_encoder": parts["image"], "text_encoder": parts["text"]}
    queries = [json.loads(line) for line in Path("test.jsonl").read_text().splitlines()]
    mmices.Selector(queries[:1], **encoders)  # loads the encoders
    selector = timed("Selector", lambda: mmices.Selector("train.jsonl", **encoders))
    timed("save and load", lambda: (selector.save("index"), mmices.Selector.load("index")))
    timed("select_many", lambda: selector.select_many("test.jsonl"))
    some = queries[::_ROWS_A_PICTURE][:100]
    chats = timed("messages", lambda: [selector.messages(one["image"], one["question"]) for one in some])
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # a phone held upright
    large_photo = _photo(random.Random(1), Path("large.jpg"), (4000, 3000), exif=exif)
    timed("messages for a 12-megapixel photo", lambda: selector.messages(large_photo, "Why?"))

    models = {name: mmices.Model(name, "my.yaml") for name in ("fast", "general", "served")}
    for name, model in models.items():
        model.answer(chats[0])  # loads it
        timed(f"answer, {name}", lambda model=model: model.answer(chats))
    timed("rank", lambda: models["fast"].rank(chats, _LABELS))
    timed("load_results", lambda: mmices.load_results("every-method", "my.yaml"))


def run(options: Namespace) -> None:
    folders = {name: Path(name).absolute() for name in ("image", "text", "model")}
    for folder in folders.values():
        folder.mkdir()
    with chat_server() as server:
        server.key = None
        parts = {
            "image": str(write_clip_with_text(folders["image"])),
            "text": str(write_text_encoder(folders["text"])),
            "model": str(write_chat_model("llava", folders["model"])),
            "url": server.url,
        }
        config = _config(parts)
        for size, counts in SIZES.items():
            Path(size).mkdir()
            with chdir(size):
                _write_data(*counts)
                Path("my.yaml").write_text(json.dumps(config))
                _workflow(size, list(config["experiments"]))
                _library(size, parts)
            server.requests.clear()
