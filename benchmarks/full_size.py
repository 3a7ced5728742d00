"""The CPU stages on synthetic VQAv2 and GQA of the real sizes, with random features and `majority-vote`."""

import json
import random
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.jobs import run_rules
from benchmarks.measuring import mmices
from benchmarks.selection import clustered
from mmices.config.loading import load_config
from mmices.datasets.examples import Examples
from mmices.workflow.requests import make_plan

_rng = random.Random(0)
_WORDS = ["".join(_rng.choices("abcdefghilmnoprstu", k=_rng.randint(3, 8))) for _ in range(20_000)]


def _word() -> str:
    return _WORDS[int(len(_WORDS) * _rng.random() ** 6)]


def _questions(count: int, distinct: float) -> list[str]:
    texts = [" ".join(_word() for _ in range(6)).capitalize() + "?" for _ in range(int(count * distinct))]
    return texts + _rng.choices(texts, k=count - len(texts))


def _write(path: Path, opening: str, items: Iterable[str], closing: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.writelines(f"{',' if number else opening}{item}" for number, item in enumerate(items))
        file.write(closing)


def _write_images(pattern: str, numbers: range) -> None:
    Path(pattern).parent.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Path(pattern.format(number)).write_bytes(b"P6 1 1 255 " + number.to_bytes(3))


def _write_datasets() -> None:
    for side, count, images in (("train2014", 443_757, range(82_783)), ("val2014", 26_280, range(100_000, 105_000))):
        _write_images(f"vqav2/{side}/COCO_{side}_{{:012d}}.jpg", images)
        rows = [{"question_id": row, "image_id": images[row % len(images)]} for row in range(count)]
        questions = (
            json.dumps(row | {"question": text}) for row, text in zip(rows, _questions(count, 1 / 3), strict=True)
        )
        _write(Path(f"vqav2/v2_OpenEnded_mscoco_{side}_questions.json"), '{"questions": [', questions, "]}")
        answers = (
            [
                {"answer": text, "answer_confidence": "yes", "answer_id": n}
                for n, text in enumerate(_rng.choices([_word(), _word(), _word()], k=10))
            ]
            for _ in rows
        )
        extra = {"question_type": "what is the", "multiple_choice_answer": "yes", "answer_type": "other"}
        annotations = (json.dumps(row | extra | {"answers": given}) for row, given in zip(rows, answers, strict=True))
        _write(Path(f"vqav2/v2_mscoco_{side}_annotations.json"), '{"annotations": [', annotations, "]}")
    rest = json.dumps(
        {
            "semantic": [{"operation": "select", "dependencies": [0], "argument": "person,wearing,s (1234567)"}] * 3,
            "entailed": ["201640613"] * 4,
            "annotations": {"answer": {"0": "7"}, "question": {}, "fullAnswer": {"1": "7", "5": "12"}},
            "semanticStr": "select: dress (12)->relate: person,wearing,s (7) [0]->query: name [1]" * 2,
            "groups": {"global": "person", "local": "14-dress_wearing,s"},
            "types": {"detailed": "relS", "semantic": "rel", "structural": "query"},
            "fullAnswer": "The women are wearing a dress.",
        }
    )[1:]
    for side, count, images in (
        ("train", 943_000, range(200_000, 272_140)),
        ("testdev", 12_578, range(300_000, 300_398)),
    ):
        _write_images("gqa/images/{}.jpg", images)
        items = (
            f'"{row:08}": {{"imageId": "{images[row % len(images)]}", "question": "{text}", '
            f'"answer": "{_word()}", {rest}'
            for row, text in enumerate(_questions(count, 0.75))
        )
        _write(Path(f"gqa/{side}_balanced_questions.json"), "{", items, "}")


def _write_random_features(targets: list[str]) -> None:
    """Where the workflow would put the encoders' own."""
    plan = make_plan(load_config([Path("my.yaml")]), targets)
    for file, cell in plan.missing_features.items():
        modality = file.name.partition(".")[0]
        count = len(Examples(plan.paths.examples(cell.view)).distinct(f"{modality}_row"))
        rng = np.random.default_rng(2)
        file.parent.mkdir(parents=True, exist_ok=True)
        np.save(file, np.concatenate([clustered(rng, min(50_000, count - start)) for start in range(0, count, 50_000)]))


def run(options: Namespace) -> None:
    _write_datasets()
    datasets = {"vqav2": {"path": "vqav2", "karpathy_filter": False}, "gqa": {"path": "gqa"}}
    Path("my.yaml").write_text(
        json.dumps({"datasets": datasets, "paper": {"models": ["majority-vote"], "datasets": list(datasets)}})
    )
    tables = ["table8", "table10", "table12", "table18", "table21", "table23"]  # between them, every kind of prompt
    measured = run_rules(tables, ["read_dataset"])
    _write_random_features(tables)
    measured |= run_rules(tables, ["select", "write_prompts", "infer_locally", "score"])
    mmices("run", *tables, "--configfile", "my.yaml")
    for rule, (time, memory) in measured.items():
        print(f"{rule}: {time:.0f} s, at most {memory:.1f} GB (target 6 GB)", flush=True)
    sizes = {
        folder: sum(file.stat().st_size for file in Path("results", folder).rglob("*.parquet"))
        for folder in ("work/prompts", "generations", "scores")
    }
    print("; ".join(f"{folder}: {size / 1e6:,.0f} MB" for folder, size in sizes.items()))
    Path("results/tables/table18.csv").unlink()
    print(f"Rebuilding table18 (target 15 s): {mmices('run', 'table18', '--configfile', 'my.yaml')[0]:.1f} s")
