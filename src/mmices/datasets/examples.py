"""The examples table that every later stage reads: support examples by id, then queries by image."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mmices.picture import Picture
from mmices.results import open_parquet
from mmices.tasks import TASKS

COLUMN = "column:"  # begins the name of each of the dataset's own columns
PICTURE = pa.struct(
    {"key": pa.string(), "path": pa.string(), "width": pa.int32(), "height": pa.int32(), "as_stored": pa.bool_()}
)
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "pictures": pa.list_(PICTURE),
        "image_id": pa.string(),
        "image_key": pa.string(),  # of its pictures together
        "question": pa.string(),
        "answers": pa.list_(pa.string()),
        "choices": pa.list_(pa.string()),  # its own, in multiple choice
        "group": pa.string(),
        "cluster": pa.int32(),  # for a query; equal for those that share a picture, and so are not independent
        "text": pa.string(),  # what retrieval by text compares; null for a query that is to be captioned
        "image_row": pa.int32(),  # in the feature matrices, which list the support side's distinct values first
        "text_row": pa.int32(),
        "copies": pa.list_(pa.string()),  # for a query, the other image keys that show one of its pictures or a copy
        "sampled": pa.bool_(),  # queries whose whole prompts are kept for people to read
    }
)


class Examples:
    def __init__(self, path: Path) -> None:
        self._path = path
        with open_parquet(path) as file:
            self.facts: dict[str, Any] = json.loads(file.schema_arrow.metadata[b"mmices"])
            # Of the whole dataset, whatever the subset.
            self.longest_answers: list[str] = json.loads(file.schema_arrow.metadata[b"longest answers"])
            # Empty if each row has its own.
            self.choices: tuple[str, ...] = tuple(json.loads(file.schema_arrow.metadata[b"choices"]))
        self.task = TASKS[self.facts["task"]]
        self.support_size: int = self.facts["support"]
        self.query_count: int = self.facts["queries"]

    @cached_property
    def table(self) -> pa.Table:
        with open_parquet(self._path) as file:
            return file.read().combine_chunks()

    @property
    def support(self) -> pa.Table:
        return self.table.slice(0, self.support_size)

    @property
    def queries(self) -> pa.Table:
        return self.table.slice(self.support_size)

    @cached_property
    def shown_answers(self) -> pa.ChunkedArray:
        """What each example would show as a demonstration: its first answer or caption."""
        first = pc.list_slice(self.table["answers"], 0, 1)
        return pc.binary_join(first, "")  # empty for a query without answers

    @staticmethod
    def pictures(rows: pa.Table) -> list[tuple[Picture, ...]]:
        flat = pc.list_flatten(rows["pictures"]).combine_chunks()
        pictures = map(Picture, *(field.to_pylist() for field in flat.flatten()))
        return [tuple(islice(pictures, count)) for count in pc.list_value_length(rows["pictures"]).to_pylist()]

    @staticmethod
    def paths(rows: pa.Table) -> pa.ListArray:
        pictures = rows["pictures"].combine_chunks()
        offsets = pc.subtract(pictures.offsets, pictures.offsets[0])
        return pa.ListArray.from_arrays(offsets, pictures.flatten().field("path"))

    @property
    def own_columns(self) -> list[str]:
        return [name.removeprefix(COLUMN) for name in self.table.column_names if name.startswith(COLUMN)]

    @cached_property
    def query_choices(self) -> list[tuple[str, ...]]:
        return [tuple(own) or self.choices for own in self.queries["choices"].to_pylist()]

    def distinct(self, row_column: str) -> pa.Table:
        """One example for each row of the image or text feature matrix."""
        rows, first = np.unique(self.table[row_column].to_numpy(), return_index=True)
        return self.table.take(first[rows >= 0])

    def own_image(self) -> list[NDArray[np.int64]]:
        """For each query, the support examples that show its image: by id, by content, or as a near copy."""
        return own_image_rows(self.support, self.queries)


def own_image_rows(support: pa.Table, queries: pa.Table) -> list[NDArray[np.int64]]:
    columns = ("image_id", "image_key")
    rows = same_images(*([side[name].to_pylist() for name in columns] for side in (support, queries)))
    copies = queries["copies"].to_pylist()
    copied = sorted({key for keys in copies for key in keys})
    holders = (
        dict(zip(copied, same_images([support["image_key"].to_pylist()], [copied]), strict=True)) if copied else {}
    )
    return [
        np.unique(np.concatenate([own, *map(holders.__getitem__, keys)])) if keys else own
        for own, keys in zip(rows, copies, strict=True)
    ]


def same_images(support: Sequence[Sequence[Any]], queries: Sequence[Sequence[Any]]) -> list[NDArray[np.int64]]:
    """Each side is a list of columns that name images. Queries with equal names share one array."""
    wanted = [set(column) for column in queries]
    holders = defaultdict(list)
    for which, column in enumerate(support):
        for row, name in enumerate(column):
            if name in wanted[which]:
                holders[which, name].append(row)
    found: dict[tuple[Any, ...], NDArray[np.int64]] = {}
    for names in set(zip(*queries, strict=True)):
        found[names] = np.array(sorted({row for key in enumerate(names) for row in holders.get(key, ())}), np.int64)
    return [found[names] for names in zip(*queries, strict=True)]


def one_or_all(paths: list[str]) -> str | list[str]:
    """An example's `image` as users write it."""
    return paths[0] if len(paths) == 1 else paths


def numbered(column: pa.ChunkedArray) -> NDArray[np.int64]:
    """Each value's rank among the distinct ones, by first appearance."""
    return column.combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)
