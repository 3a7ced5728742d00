"""The inference stage: one shard of the queries, for many cells, with the model loaded once."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from mmices.config.models import Baseline
from mmices.datasets.examples import Examples
from mmices.files import atomic
from mmices.inference.store import Prediction
from mmices.inference.work import Assignment, Subject
from mmices.models.baselines import RULES
from mmices.prompts.files import PromptRows
from mmices.prompts.prompt import Prompt
from mmices.results import metadata

BLOCK_PROMPTS = 4096  # planned together and held in memory
_SHARD = pa.schema(
    {
        "cell": pa.int32(),
        "query": pa.int32(),
        "generation": pa.string(),
        "dropped": pa.int32(),
        "seconds": pa.float32(),
        "sample": pa.string(),
    }
)


class Answers(Protocol):
    facts: dict[str, Any]
    computed: int

    def text(self, prompt: Prompt) -> str: ...

    def answer(
        self, prompts: Sequence[tuple[Prompt, bool]], images: tuple[str, str], advance: Callable[[int], object]
    ) -> list[Prediction]: ...


class _Rule:
    """A baseline is quicker to compute than to look up."""

    def __init__(self, rule: str) -> None:
        self._rule, self.facts, self.computed = RULES[rule], {"engine": "baseline"}, 0

    def text(self, prompt: Prompt) -> str:
        return ""

    def answer(
        self, prompts: Sequence[tuple[Prompt, bool]], images: tuple[str, str], advance: Callable[[int], object]
    ) -> list[Prediction]:
        self.computed += len(prompts)
        advance(len(prompts))
        return [Prediction(self._rule(prompt), [], 0, 0.0) for prompt, _ in prompts]


def cuts(image_keys: Sequence[str], start: int, stop: int, pieces: int) -> list[int]:
    """Bounds of about equal pieces that keep the queries on one image together, since they share prefixes."""
    bounds = np.linspace(start, stop, pieces + 1).astype(int).tolist()
    for index in range(1, pieces):
        while start < bounds[index] < stop and image_keys[bounds[index]] == image_keys[bounds[index] - 1]:
            bounds[index] += 1
    return bounds


def infer(subject: Subject, assignments: list[Assignment], shard: int, shards: int, outputs: list[Path]) -> None:
    answers: Answers
    if isinstance(subject.model, Baseline):
        answers = _Rule(subject.model.rule)
    else:
        from mmices.inference.answering import Answerer

        answers = Answerer(subject.family())
    total = 0
    for assignment, output in zip(assignments, outputs, strict=True):
        with (
            atomic(output) as partial,
            pq.ParquetWriter(partial, _SHARD.with_metadata(metadata(answers.facts)), compression="zstd") as writer,
        ):
            for table in _blocks(answers, assignment, shard, shards):
                writer.write_table(table)
                total += len(table)
    print(f"{subject.name}: computed {answers.computed:,} of {total:,} prompts; the rest were known", file=sys.stderr)


def _blocks(answers: Answers, assignment: Assignment, shard: int, shards: int) -> Iterator[pa.Table]:
    examples, sets, first = Examples(assignment.examples), assignment.prompts, assignment.cells[0]
    keys, sampled = (examples.queries[name].to_pylist() for name in ("image_key", "sampled"))
    begin, end = cuts(keys, 0, len(keys), shards)[shard : shard + 2]
    total = (end - begin) * len(sets)
    with tqdm(desc=f"{first.model} on {first.view.name}", total=total, unit="prompt") as bar:
        for start, stop in pairwise(sorted(set(cuts(keys, begin, end, total // BLOCK_PROMPTS + 1)))):
            files = {file: PromptRows(examples, file, start, stop) for file in {wanted.file for wanted in sets}}
            prompts = [(prompt, wanted.best_first) for wanted in sets for prompt in files[wanted.file].prompts(wanted)]
            predictions = answers.answer(prompts, (keys[start], keys[stop - 1]), bar.update)
            cells, queries = np.indices((len(sets), stop - start)).reshape(2, -1) + np.array([[0], [start]])
            samples = [
                _sample(answers, prompt.without(prediction.dropped, best_first)) if sampled[query] else None
                for query, (prompt, best_first), prediction in zip(queries.tolist(), prompts, predictions, strict=True)
            ]
            texts, _, dropped, seconds = zip(*predictions, strict=True)
            yield pa.table([cells, queries, texts, dropped, seconds, samples], schema=_SHARD)


def _sample(answers: Answers, prompt: Prompt) -> str:
    """The whole prompt, for the report's browser."""
    return json.dumps({"text": answers.text(prompt), "demonstrations": prompt.demonstrations, "query": prompt.query})
