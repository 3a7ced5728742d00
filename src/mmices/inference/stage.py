"""The inference stage: one shard of the queries, for a batch of cells, with the model loaded once."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from mmices.datasets.examples import Examples
from mmices.files import read_record
from mmices.grouping import grouped
from mmices.inference.answering import Answering, Block
from mmices.inference.batch import Batch
from mmices.inference.preparation import encode_unanswered, with_limits
from mmices.inference.shards import SHARD, write_shard
from mmices.models.model import Model
from mmices.prompts.files import PromptRows
from mmices.prompts.order import PromptSet
from mmices.prompts.prompt import Prompt
from mmices.source import library_versions

BLOCK_PROMPTS = 4096
BLOCK_TOKENS = 8_000_000  # of images, which bounds a block of many-shot prompts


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
        "answer_by": ("likelihood" if protocol.ranks else "generation") if examples.task.has_choices else None,
        "max_new_tokens": protocol.max_new_tokens if answering.model.generates else None,
        "model": answering.model.options.model_dump(mode="json"),
        "code": work.code.digest,
        **library_versions("mmices"),
    }
    total = write_shard(answers, _answers(answering, examples, work, sets, int(shard)), facts)
    work.code.require_unchanged()
    rest = "; the rest were known" if answering.computed < total else ""
    print(f"{answering.model.name}: computed {answering.computed} of {total} prompts{rest}", file=sys.stderr)


def _passes(batch: Batch) -> list[list[str]]:
    """Cells whose queries share their demonstrations go by themselves, so that their trunk is computed once."""
    shared = {name: cell.prompts.file for name, cell in batch.cells.items() if cell.is_shared}
    return list(grouped(batch.cells, shared.get).values())


def _blocks(
    examples: Examples, batch: Batch, sets: dict[str, PromptSet], queries: range, image_tokens: int
) -> Iterator[Callable[[], Block]]:
    """Each is labelled with the cell and the query of its prompts."""
    image_keys = examples.queries["image_key"].to_pylist()

    def read(cells: list[str], start: int, stop: int) -> Block:
        rows = {file: PromptRows(examples, file, start, stop) for file in {sets[cell].file for cell in cells}}
        prompts = [prompt for cell in cells for prompt in rows[sets[cell].file].prompts(sets[cell])]
        return Block(prompts, (image_keys[start], image_keys[stop - 1]), list(product(cells, range(start, stop))))

    for cells in _passes(batch):
        prompts = len(queries) * len(cells)
        tokens = len(queries) * image_tokens * sum(sets[cell].demonstrations for cell in cells)
        pieces = max(prompts // BLOCK_PROMPTS, tokens // BLOCK_TOKENS) + 1
        for start, stop in pairwise(sorted(set(cuts(image_keys, queries.start, queries.stop, pieces)))):
            yield partial(read, cells, start, stop)


def _answers(
    answering: Answering, examples: Examples, batch: Batch, sets: list[PromptSet], shard: int
) -> Iterator[pa.Table]:
    sampled = examples.queries["sampled"].to_pylist()
    begin, end = cuts(examples.queries["image_key"].to_pylist(), 0, len(sampled), batch.shards)[shard : shard + 2]
    by_cell = dict(zip(batch.cells, sets, strict=True))
    blocks = _blocks(examples, batch, by_cell, range(begin, end), answering.model.family.image_tokens)
    with tqdm(desc=answering.model.name, total=(end - begin) * len(sets), unit="prompt", delay=1) as bar:
        for block, predictions in answering.answer(blocks, bar.update):
            rows = [
                {
                    "cell": cell,
                    "query": query,
                    "generation": prediction.text,
                    "truncated": prediction.truncated,
                    "refused": prediction.refused,
                    "dropped": prediction.dropped,
                    "seconds": prediction.seconds,
                    "log_probabilities": prediction.log_probabilities if prediction.choice_lengths else None,
                    "choice_lengths": prediction.choice_lengths or None,
                    "sample": _sample(answering, prompt.without(prediction.dropped)) if sampled[query] else None,
                }
                for (cell, query), prompt, prediction in zip(block.label, block.prompts, predictions, strict=True)
            ]
            yield pa.Table.from_pylist(rows, SHARD)


def _sample(answering: Answering, prompt: Prompt) -> str:
    """The whole prompt, for the report's browser."""
    text = answering.answerer.request(prompt).text
    return json.dumps({"text": text, "demonstrations": prompt.demonstrations, "query": prompt.query})
