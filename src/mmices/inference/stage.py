"""The inference stage: one shard of the queries, for a batch of cells, with the model loaded once."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from mmices.datasets.examples import Examples
from mmices.files import read_record
from mmices.inference.answering import Answering
from mmices.inference.batch import Batch
from mmices.inference.preparation import encode_unanswered, with_limits
from mmices.inference.shards import SHARD, write_shard
from mmices.models.model import Model
from mmices.prompts.files import PromptRows
from mmices.prompts.order import PromptSet
from mmices.prompts.prompt import Prompt
from mmices.source import library_versions

BLOCK_PROMPTS = 4096  # planned together and held in memory


def cuts(image_keys: Sequence[str], start: int, stop: int, pieces: int) -> list[int]:
    """Bounds of about equal pieces that keep the queries on one image together, since they share prefixes."""
    bounds = np.linspace(start, stop, pieces + 1).astype(int).tolist()
    for index in range(1, pieces):
        while start < bounds[index] < stop and image_keys[bounds[index]] == image_keys[bounds[index] - 1]:
            bounds[index] += 1
    return bounds


def infer(batch: Path, shard: str, answers: Path) -> None:
    work = read_record(batch, Batch)
    work.code.require_unchanged()
    examples = Examples(work.examples)
    answering = Answering(Model.load(work.model))
    if work.shards == 1:  # else a job of its own has encoded the images for all shards
        encode_unanswered(answering, examples, work.prompt_sets)
    sets = with_limits(answering.model, examples, work.prompt_sets)
    protocol = sets[0].protocol  # which is that of the model and the dataset
    facts = answering.facts | {
        "reply": asdict(answering.model.reply_rule(examples.task.name, protocol)),
        "max_new_tokens": protocol.max_new_tokens if answering.model.family.prompter else None,
        "model": answering.model.options.model_dump(mode="json"),
        "code": work.code.digest,
        **library_versions("mmices"),
    }
    total = write_shard(answers, _blocks(answering, examples, work, sets, int(shard)), facts)
    work.code.require_unchanged()
    rest = "; the rest were known" if answering.computed < total else ""
    print(f"{answering.model.name}: computed {answering.computed} of {total} prompts{rest}", file=sys.stderr)


def _blocks(
    answering: Answering, examples: Examples, batch: Batch, sets: list[PromptSet], shard: int
) -> Iterator[pa.Table]:
    image_keys = examples.queries["image_key"].to_pylist()
    sampled = examples.queries["sampled"].to_pylist()
    begin, end = cuts(image_keys, 0, len(image_keys), batch.shards)[shard : shard + 2]
    total = (end - begin) * len(batch.cells)
    bounds = sorted(set(cuts(image_keys, begin, end, total // BLOCK_PROMPTS + 1)))
    files = {wanted.file for wanted in sets}
    with tqdm(desc=answering.model.name, total=total, unit="prompt", delay=1) as bar:
        for start, stop in pairwise(bounds):
            rows = {file: PromptRows(examples, file, start, stop) for file in files}
            prompts = [prompt for wanted in sets for prompt in rows[wanted.file].prompts(wanted)]
            predictions = answering.answer(prompts, (image_keys[start], image_keys[stop - 1]), bar.update)
            block = [
                {
                    "cell": cell,
                    "query": query,
                    "generation": prediction.text,
                    "truncated": prediction.truncated,
                    "dropped": prediction.dropped,
                    "seconds": prediction.seconds,
                    "sample": _sample(answering, prompt.without(prediction.dropped)) if sampled[query] else None,
                }
                for (cell, query), prompt, prediction in zip(
                    product(batch.cells, range(start, stop)), prompts, predictions, strict=True
                )
            ]
            yield pa.Table.from_pylist(block, SHARD)


def _sample(answering: Answering, prompt: Prompt) -> str:
    """The whole prompt, for the report's browser."""
    text = answering.answerer.request(prompt).text
    return json.dumps({"text": text, "demonstrations": prompt.demonstrations, "query": prompt.query})
