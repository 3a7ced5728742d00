"""The examples stage: read, take the subset, check the images, write the table."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mmices.cells import View
from mmices.datasets.examples import SCHEMA, same_images
from mmices.datasets.inspection import inspect_images
from mmices.datasets.layouts import Example, read_dataset
from mmices.datasets.sources import Source
from mmices.draws import subset
from mmices.files import atomic, digest
from mmices.options.datasets import Published
from mmices.results import PARQUET_OPTIONS
from mmices.tasks import TASKS

SAMPLED_QUERIES = 100


def build_examples(source: Source, view: View, examples: Path) -> None:
    dataset = source.dataset
    support, queries = read_dataset(dataset)
    support = _subset(support, view.max_support, "support")
    queries = _subset(queries, view.max_queries, "queries")
    places = {example.image: example.place for example in reversed(support + queries)}
    as_stored = isinstance(dataset, Published) and dataset.as_stored
    if source.image_url and isinstance(dataset, Published) and dataset.images:
        from mmices.download.http import fetch_images

        base = source.image_url.rstrip("/")
        fetch_images({path: f"{base}/{path.relative_to(dataset.images).as_posix()}" for path in map(Path, places)})
    pictures = inspect_images(places, as_stored)
    queries.sort(key=lambda query: pictures[query.image].key)

    rows = support + queries
    shown = [pictures[example.image] for example in rows]
    keys = [picture.key for picture in shown]
    image_ids = [example.image_id for example in rows]
    split = len(support)
    texts: list[str | None] = [example.question for example in rows]
    if not TASKS[dataset.task].has_question:
        texts = [*(example.answers[0] for example in support), *[None] * len(queries)]
    sampled = {split + row for row in subset([query.id for query in queries], SAMPLED_QUERIES, "sampled")}
    columns = {
        name: [getattr(row, name) for row in rows] for name in ("id", "image", "question", "answers", "kind")
    } | {
        "image_id": image_ids,
        "image_key": keys,
        "width": [picture.width for picture in shown],
        "height": [picture.height for picture in shown],
        "text": texts,
        "image_row": _number(keys),
        "text_row": _number(texts),
        "sampled": [row in sampled for row in range(len(rows))],
    }
    own = same_images([image_ids[:split], keys[:split]], [image_ids[split:], keys[split:]])
    facts = {
        "task": dataset.task,
        "as_stored": as_stored,
        "support": len(support),
        "queries": len(queries),
        "support_images": len(set(keys[:split])),
        "query_images": len(set(keys[split:])),
        "overlap": sum(len(rows) > 0 for rows in own),
        "digest": digest([columns[name] for name in ("id", "image_key", "question", "answers")], split),
    }
    if facts["overlap"]:
        print(
            f"{view.name}: {facts['overlap']} of {len(queries)} queries have their image in the support set too. "
            "It is never chosen as their demonstration.",
            file=sys.stderr,
        )
    with atomic(examples) as partial:
        table = pa.table(columns, SCHEMA.with_metadata({"mmices": json.dumps(facts)}))
        pq.write_table(table, partial, **PARQUET_OPTIONS)


def _subset(examples: list[Example], size: int | None, side: str) -> list[Example]:
    """In id order, numbers by value, so that nothing depends on the order of a file's rows."""
    examples = sorted(
        examples, key=lambda example: (example.id.zfill(32) if example.id.isdecimal() else example.id, example.id)
    )
    return [examples[row] for row in subset([example.id for example in examples], size, side)]


def _number(values: Iterable[str | None]) -> list[int]:
    """Each value's rank among the distinct ones, by first appearance; -1 for None."""
    numbers: dict[str, int] = {}
    return [-1 if value is None else numbers.setdefault(value, len(numbers)) for value in values]
