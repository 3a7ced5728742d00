"""Prompt files: per query, rows of the support set and only what a setting changed, which keeps them small.

The column `demonstrations` holds the rows, best first. `changes` and `query` exist if the setting touches that part.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mmices.datasets.examples import PICTURE, Examples
from mmices.files import atomic
from mmices.picture import Picture
from mmices.prompts.order import PromptSet
from mmices.prompts.prompt import Prompt, PromptExample
from mmices.results import PARQUET_OPTIONS, open_parquet
from mmices.selection.pool import Indices

_PICTURE_BYTES = 500  # of text, about as long as a picture in tokens
_GROUP = 256  # queries that are read together

# The fields of a PromptExample that a setting changed; the others are null.
CHANGE = pa.struct({"images": pa.list_(PICTURE), "question": pa.string(), "answer": pa.string()})


def unchanged(examples: Examples, rows: Indices) -> list[PromptExample]:
    """Rows of the examples table as a prompt shows them under the standard setting."""
    table = examples.table.take(rows)
    answers = examples.shown_answers.take(rows).to_pylist()
    columns = (table["id"].to_pylist(), examples.pictures(table), table["question"].to_pylist(), answers)
    return [
        PromptExample(name, pictures, question, answer if row < examples.support_size else "", tuple(choices))
        for row, choices, name, pictures, question, answer in zip(
            rows.tolist(), table["choices"].to_pylist(), *columns, strict=True
        )
    ]


def difference(before: PromptExample, after: PromptExample) -> dict[str, Any] | None:
    changed = {name: getattr(after, name) for name in CHANGE.names if getattr(after, name) != getattr(before, name)}
    if "images" in changed:
        changed["images"] = [picture._asdict() for picture in after.images]
    return changed or None


def _apply(example: PromptExample, change: dict[str, Any] | None) -> PromptExample:
    if change is None:
        return example
    changed = {name: value for name, value in change.items() if value is not None}
    if "images" in changed:
        changed["images"] = tuple(Picture(**fields) for fields in changed["images"])
    return example._replace(**changed)


def write_prompt_file(file: Path, demonstrations: Indices, changes: dict[str, pa.ListArray]) -> None:
    rows = pa.FixedSizeListArray.from_arrays(pa.array(demonstrations.ravel()), demonstrations.shape[1])
    with atomic(file) as partial:
        pq.write_table(pa.table({"demonstrations": rows, **changes}), partial, row_group_size=_GROUP, **PARQUET_OPTIONS)


class PromptRows:
    """The queries `start` to `stop` of one prompt file."""

    def __init__(self, examples: Examples, file: Path, start: int, stop: int) -> None:
        with open_parquet(file) as stored:
            groups = range(start // _GROUP, (stop - 1) // _GROUP + 1)
            table = stored.read_row_groups(groups, use_threads=False).slice(start % _GROUP, stop - start)
        rows = pc.list_flatten(table["demonstrations"]).to_numpy()
        distinct, inverse = np.unique(rows, return_inverse=True)
        originals = unchanged(examples, distinct)
        self._task = examples.task.name
        self._choices = examples.choices
        self._per_query = len(rows) // len(table)
        self._demonstrations = [originals[position] for position in inverse.tolist()]
        self._queries = unchanged(examples, examples.support_size + np.arange(start, stop))
        if "changes" in table.column_names:
            changes = pc.list_flatten(table["changes"]).to_pylist()
            self._demonstrations = list(map(_apply, self._demonstrations, changes))
        if "query" in table.column_names:
            changes = pc.list_flatten(table["query"]).to_pylist()
            self._queries = list(map(_apply, self._queries, changes))

    def prompts(self, wanted: PromptSet) -> list[Prompt]:
        prompts = []
        for position, query in enumerate(self._queries):
            first = position * self._per_query
            demonstrations = [self._demonstrations[first + rank] for rank in wanted.ranks(query.id)]
            if not wanted.with_images:
                demonstrations = [demonstration._replace(images=()) for demonstration in demonstrations]
            choices = query.choices or self._choices
            prompts.append(
                Prompt(self._task, tuple(demonstrations), query, wanted.best_first, wanted.protocol, choices)
            )
        return prompts


def read_prompt(examples: Examples, wanted: PromptSet, query: int) -> Prompt:
    return PromptRows(examples, wanted.file, query, query + 1).prompts(wanted)[0]


def _whole(examples: Examples, wanted: PromptSet) -> tuple[pa.Table, Indices]:
    """A prompt file's table, and its demonstrations as [queries, places]."""
    with open_parquet(wanted.file) as stored:
        table = stored.read(use_threads=False)
    return table, pc.list_flatten(table["demonstrations"]).to_numpy().reshape(examples.query_count, -1)


def pictures_used(examples: Examples, sets: Iterable[PromptSet]) -> list[Picture]:
    """Every picture that the prompts show."""
    used = np.zeros(len(examples.table), bool)
    replacements: dict[str, Picture] = {}
    queries = examples.support_size + np.arange(examples.query_count)[:, None]
    for wanted in sets:
        table, demonstrations = _whole(examples, wanted)
        pictured = wanted.demonstrations if wanted.with_images else 0
        for column, rows, count in (("changes", demonstrations, pictured), ("query", queries, 1)):
            shown = np.broadcast_to(np.arange(rows.shape[1]) < count, rows.shape)
            if column in table.column_names:
                images = pc.struct_field(pc.list_flatten(table[column]), "images")
                replacements |= _distinct_pictures(pc.list_flatten(images.filter(shown.ravel())))
                shown = shown & images.is_null().to_numpy().reshape(rows.shape)
            used[rows[shown]] = True
    rows = np.flatnonzero(used)
    _, first_per_image = np.unique(examples.table["image_row"].to_numpy()[rows], return_index=True)
    shown_together = examples.pictures(examples.table.take(rows[first_per_image]))
    return list(({one.key: one for pictures in shown_together for one in pictures} | replacements).values())


def _distinct_pictures(pictures: pa.ChunkedArray) -> dict[str, Picture]:
    keys = pc.struct_field(pictures, "key")
    firsts = pictures.take(pc.index_in(keys.unique(), keys))
    return {fields["key"]: Picture(**fields) for fields in firsts.to_pylist()}


def longest_prompts(examples: Examples, wanted: PromptSet, count: int) -> list[Prompt]:
    """The prompts with the most text and pictures, which are the likeliest not to fit a model."""
    question_bytes = pc.binary_length(examples.table["question"]).to_numpy()
    question_bytes = question_bytes + pc.binary_length(pc.binary_join(examples.table["choices"], "\n- ")).to_numpy()
    question_bytes += _PICTURE_BYTES * pc.list_value_length(examples.table["pictures"]).to_numpy()
    example_bytes = question_bytes + pc.binary_length(examples.shown_answers).to_numpy()
    demonstrations = _whole(examples, wanted)[1][:, : wanted.demonstrations]
    totals = example_bytes[demonstrations].sum(axis=1) + question_bytes[examples.support_size :]
    return [read_prompt(examples, wanted, int(query)) for query in np.argsort(-totals, kind="stable")[:count]]


def demonstrations_shown(examples: Examples, wanted: PromptSet, dropped: Indices) -> dict[str, pa.Array]:
    """Per query: the demonstrations' ids and answers in order, how many images they cover, and how many changed.

    `dropped` counts, per query, the demonstrations that did not fit the model.
    """
    table, demonstrations = _whole(examples, wanted)
    queries, per_query = demonstrations.shape
    ranks = np.array([wanted.ranks(name) for name in examples.queries["id"].to_pylist()], np.int64)

    # Demonstrations are dropped from the end of a prompt that has its best first, else from the start.
    places = np.arange(wanted.demonstrations)
    from_the_kept_end = places if wanted.best_first else places[::-1]
    counts = wanted.demonstrations - dropped
    kept = from_the_kept_end < counts[:, None]

    # The file's lists, end to end, are indexed by query * per_query + rank.
    query_of = np.repeat(np.arange(queries), counts)
    flat = query_of * per_query + ranks[kept]
    rows = demonstrations.ravel()[flat]
    answers = examples.shown_answers.take(rows)
    changed = np.zeros(len(rows), bool)
    if "changes" in table.column_names:
        changes = pc.list_flatten(table["changes"]).take(flat)
        answers = pc.coalesce(pc.struct_field(changes, "answer"), answers)
        changed = changes.is_valid().to_numpy()

    offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    images = examples.table["image_row"].to_numpy()[rows]
    pairs = np.unique(query_of * len(examples.table) + images)  # each of a query and an image, once
    return {
        "distinct_images": pa.array(np.bincount(pairs // len(examples.table), minlength=queries)),
        "demo_ids": pa.ListArray.from_arrays(offsets, examples.table["id"].take(rows).combine_chunks()),
        "demo_answers": pa.ListArray.from_arrays(offsets, answers.combine_chunks()),
        "changed": pa.array(np.bincount(query_of[changed], minlength=queries)),
    }
