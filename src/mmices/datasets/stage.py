"""The examples stage: read, take the subset, check the images, write the table."""

import json
import sys
from collections.abc import Iterable
from heapq import nlargest
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mmices.cells import View
from mmices.datasets.copies import find_copies
from mmices.datasets.examples import SCHEMA, own_image_rows
from mmices.datasets.inspection import inspect_images
from mmices.datasets.layouts import Example, id_order, read_dataset
from mmices.datasets.sources import Source
from mmices.draws import subset
from mmices.files import atomic, digest
from mmices.options.datasets import Published
from mmices.picture import Picture
from mmices.results import PARQUET_OPTIONS
from mmices.tasks import TASKS

SAMPLED_QUERIES = 100
_LONGEST = 200
_COMMON_BYTES = b" abcdefghijklmnopqrstuvwxyz"


def build_examples(source: Source, view: View, examples: Path) -> None:
    dataset = source.dataset
    support, queries = read_dataset(dataset)
    whole = {
        "whole_support": len(support),
        "default_metric": TASKS[dataset.task].default_metric([query.answers for query in queries]),
    }
    longest = _longest_answers(support + queries)
    support = _subset(support, view.max_support, "support")
    queries = _subset(queries, view.max_queries, "queries")
    places = {example.image: example.place for example in reversed(support + queries)}
    as_stored = isinstance(dataset, Published) and dataset.as_stored
    if source.image_url and isinstance(dataset, Published) and dataset.images:
        from mmices.download.http import fetch_images

        base = source.image_url.rstrip("/")
        fetch_images({path: f"{base}/{path.relative_to(dataset.images).as_posix()}" for path in map(Path, places)})
    pictures, thumbnails = inspect_images(places, as_stored)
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
    copies: dict[str, list[str]] = {}
    if dataset.protocol != "paper":
        copies = find_copies(_distinct(shown[split:]), _distinct(shown[:split]), thumbnails)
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
        "copies": [copies.get(key, []) if row >= split else None for row, key in enumerate(keys)],
        "sampled": [row in sampled for row in range(len(rows))],
    }
    table = pa.table(columns, SCHEMA)
    own = own_image_rows(table.slice(0, split), table.slice(split))
    facts = whole | {
        "task": dataset.task,
        "as_stored": as_stored,
        "support": len(support),
        "queries": len(queries),
        "support_images": len(set(keys[:split])),
        "query_images": len(set(keys[split:])),
        "overlap": sum(len(rows) > 0 for rows in own),
        "near_copies": sum(bool(copies.get(key)) for key in keys[split:]),
        "digest": digest([columns[name] for name in ("id", "image_key", "question", "answers")], split),
    }
    if facts["overlap"]:
        overlap = f"{facts['overlap']} of {len(queries)} queries have their image, or a copy, in the support set too"
        print(f"{view.name}: {overlap}.", file=sys.stderr)
    metadata = {"mmices": json.dumps(facts), "longest answers": json.dumps(longest)}
    with atomic(examples) as partial:
        pq.write_table(table.replace_schema_metadata(metadata), partial, **PARQUET_OPTIONS)


def _distinct(pictures: list[Picture]) -> list[Picture]:
    return list({picture.key: picture for picture in pictures}.values())


def _longest_answers(examples: list[Example]) -> list[str]:
    """Those that may be longest in any model's tokens: by their bytes, and by the bytes that seldom merge."""
    answers = sorted({answer.encode() for example in examples for answer in example.answers})
    by_bytes = nlargest(_LONGEST, answers, key=len)
    by_rare_bytes = nlargest(_LONGEST, answers, key=lambda text: len(text.translate(None, _COMMON_BYTES)))
    return [text.decode() for text in dict.fromkeys(by_bytes + by_rare_bytes)]


def _subset(examples: list[Example], size: int | None, side: str) -> list[Example]:
    """In id order, so that nothing depends on the order of a file's rows."""
    examples = sorted(examples, key=id_order)
    return [examples[row] for row in subset([example.id for example in examples], size, side)]


def _number(values: Iterable[str | None]) -> list[int]:
    """Each value's rank among the distinct ones, by first appearance; -1 for None."""
    numbers: dict[str, int] = {}
    return [-1 if value is None else numbers.setdefault(value, len(numbers)) for value in values]
