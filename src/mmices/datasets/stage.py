"""The examples stage: read, take the subset, check the images, write the table."""

import json
import sys
from collections.abc import Iterable
from heapq import nlargest
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mmices.cells import View
from mmices.datasets.choices import settle_choices
from mmices.datasets.embedded import Unpacker
from mmices.datasets.example import Example, id_order, linked
from mmices.datasets.examples import COLUMN, SCHEMA, own_image_rows
from mmices.datasets.inspection import inspect_images
from mmices.datasets.layouts import read_dataset
from mmices.datasets.overlap import overlapping
from mmices.datasets.sources import Source
from mmices.draws import subset
from mmices.errors import InputError
from mmices.files import atomic, digest
from mmices.options.datasets import Dataset, Published
from mmices.picture import Picture, joint_key
from mmices.results import PARQUET_OPTIONS
from mmices.tasks import TASKS

SAMPLED_QUERIES = 100
_LONGEST = 200
_COMMON_BYTES = b" abcdefghijklmnopqrstuvwxyz"


def build_examples(source: Source, view: View, examples: Path) -> None:
    dataset = source.dataset
    task = TASKS[dataset.task]
    unpacker = Unpacker()
    support, queries = read_dataset(dataset, unpacker)
    choices: tuple[str, ...] = ()
    if task.has_choices:
        (support, queries), choices = settle_choices((support, queries), getattr(dataset, "choices", None))
    facts: dict[str, Any] = {
        "task": dataset.task,
        "benchmark_task": dataset.benchmark_task,
        "as_stored": dataset.reads_as_stored,
        "whole_support": len(support),
        "default_metric": task.default_metric([query.answers for query in queries]),
    }
    longest = _longest_answers(support + queries, choices)

    if view.max_support and dataset.per_shot:
        raise InputError(f"{view.dataset}: max_support would break up this benchmark's episodes; remove it")
    queries = _subset(queries, view.max_queries, "queries")
    support = _subset(_in_groups_of(queries, support), view.max_support, "support")

    pictures, thumbnails = _pictures(source, support + queries, unpacker)
    table, counts = _table(dataset, support, queries, pictures, thumbnails)
    facts |= counts
    if facts["overlap"]:
        overlap = f"{facts['overlap']} of {len(queries)} queries have their image, or a copy, in the support set too"
        print(f"{view.name}: {overlap}.", file=sys.stderr)

    metadata = {"mmices": facts, "longest answers": longest, "choices": choices}
    table = table.replace_schema_metadata({key: json.dumps(value) for key, value in metadata.items()})
    with atomic(examples) as partial:
        pq.write_table(table, partial, **PARQUET_OPTIONS)


def _table(
    dataset: Dataset,
    support: list[Example],
    queries: list[Example],
    pictures: dict[str, Picture],
    thumbnails: dict[str, str],
) -> tuple[pa.Table, dict[str, Any]]:
    """The examples table, and what is counted in it."""

    def shown_by(example: Example) -> tuple[Picture, ...]:
        return tuple(pictures[image] for image in example.images)

    queries = sorted(queries, key=lambda query: joint_key(shown_by(query)))
    rows = support + queries
    split = len(support)
    shown = list(map(shown_by, rows))
    keys = list(map(joint_key, shown))
    if dataset.finds_near_copies:
        copies, near_copies = overlapping(shown[:split], shown[split:], thumbnails)
        clusters = linked([[picture.key for picture in own] for own in shown[split:]])
    else:
        copies = [[] for _ in queries]
        near_copies = 0
        clusters = _number(keys[split:])
    texts: list[str | None] = [example.question for example in rows]
    if not TASKS[dataset.task].has_question:
        texts = [*(example.answers[0] for example in support), *[None] * len(queries)]
    sampled = {split + row for row in subset([query.id for query in queries], SAMPLED_QUERIES, "sampled")}

    fields = ("id", "image_id", "question", "answers", "choices", "group")
    columns: dict[str, Any] = {name: [getattr(row, name) for row in rows] for name in fields}
    columns |= {
        "pictures": shown,
        "image_key": keys,
        "text": texts,
        "image_row": _number(keys),
        "text_row": _number(texts),
        "cluster": [*[None] * split, *clusters],
        "copies": [*[None] * split, *copies],
        "sampled": [row in sampled for row in range(len(rows))],
    }
    table = pa.table(columns, SCHEMA)
    for name in dict.fromkeys(name for row in rows for name in row.columns):
        table = table.append_column(COLUMN + name, pa.array([row.columns.get(name, "") for row in rows], pa.string()))

    return table, {
        "near_copies": near_copies,
        "support": len(support),
        "queries": len(queries),
        "support_images": len({picture.key for own in shown[:split] for picture in own}),
        "query_images": len({picture.key for own in shown[split:] for picture in own}),
        "overlap": sum(len(own) > 0 for own in own_image_rows(table.slice(0, split), table.slice(split))),
        "groups": len({query.group for query in queries if query.group}),
        "digest": digest([columns[name] for name in ("id", "image_key", "question", "answers")], split),
    }


def _in_groups_of(queries: list[Example], support: list[Example]) -> list[Example]:
    """Other groups can give no demonstration."""
    present = {example.group for example in support}
    for query in queries:
        if query.group not in present:
            raise InputError(f"{query.place}: no support example is in its group, '{query.group}'")
    asked = {query.group for query in queries}
    return [example for example in support if example.group in asked]


def _pictures(source: Source, rows: list[Example], unpacker: Unpacker) -> tuple[dict[str, Picture], dict[str, str]]:
    """By path, once they are on disk and checked; and their thumbnails."""
    dataset = source.dataset
    places = {image: example.place for example in reversed(rows) for image in example.images}
    unpacker.unpack(places)
    if source.image_url and isinstance(dataset, Published) and dataset.images:
        from mmices.download.http import fetch_images

        base = source.image_url.rstrip("/")
        fetch_images({path: f"{base}/{path.relative_to(dataset.images).as_posix()}" for path in map(Path, places)})
    return inspect_images(places, dataset.reads_as_stored)


def _longest_answers(examples: list[Example], choices: tuple[str, ...]) -> list[str]:
    """Those that may be longest in any model's tokens: by their bytes, and by the bytes that seldom merge."""
    texts = {text for example in examples for text in example.answers + example.choices}.union(choices)
    answers = sorted(text.encode() for text in texts)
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
