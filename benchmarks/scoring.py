"""Scoring 26,280 answers that are in memory, against open_flamingo's scorer."""

import json
import random
import runpy
from argparse import Namespace
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

from benchmarks.measuring import ratio, seconds
from mmices.backends.environment import build_environment, environment_folder
from mmices.metrics.metrics import METRICS
from mmices.metrics.vqa import normalise

COUNT = 26_280


def run(options: Namespace) -> None:
    build_environment("envs/open_flamingo.txt")
    rng = random.Random(0)
    # As in VQAv2: a few answers are very common, and many thousands are rare.
    words = ["yes", "no", "2", "the white one", *(f"thing-{number}, or so." for number in range(30_000))]
    answers = [[words[int(len(words) * rng.random() ** 12)] for _ in range(10)] for _ in range(COUNT)]
    predictions = [rng.choice(given).capitalize() for given in answers]
    header = {"info": {}, "task_type": "Open-Ended", "data_type": "", "data_subtype": "", "license": {}}
    questions = [{"question_id": row, "image_id": row, "question_type": "", "answer_type": ""} for row in range(COUNT)]
    annotations = [
        row | {"answers": [{"answer": text, "answer_id": n} for n, text in enumerate(given)]}
        for row, given in zip(questions, answers, strict=True)
    ]
    Path("questions.json").write_text(json.dumps(header | {"questions": questions}))
    Path("annotations.json").write_text(json.dumps(header | {"annotations": annotations}))
    Path("results.json").write_text(
        json.dumps([{"question_id": row, "answer": text} for row, text in enumerate(predictions)])
    )

    theirs = runpy.run_path(str(environment_folder("envs/open_flamingo.txt") / "open_flamingo/eval/vqa_metric.py"))
    with redirect_stdout(StringIO()):
        data = theirs["VQA"]("annotations.json", "questions.json")
        judge = theirs["VQAEval"](data, data.loadRes("results.json", "questions.json"))
        baseline = seconds(judge.evaluate)
    scores: list[float] = []

    def ours() -> None:
        normalise.cache_clear()
        scores[:] = METRICS["vqa"].scorer(answers, [""] * COUNT, None)(predictions)

    ratio(
        f"{COUNT:,} answers",
        seconds(ours, 3),
        baseline,
        10,
        f"[scores {sum(scores) / COUNT:.2f} and {judge.accuracy['overall']:.2f}]",
    )
