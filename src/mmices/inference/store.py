"""The prediction store: immutable chunks, keyed by content, that any number of jobs append to without locks.

A chunk's name holds the range of query images that it covers, so a job reads only the chunks near its own work.
"""

import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from mmices.results import read_result, write_result

FLUSH_SECONDS = 30
_RANGE_DIGITS = 8


class Prediction(NamedTuple):
    text: str
    tokens: list[int]
    dropped: int  # demonstrations that did not fit
    seconds: float  # its share of the time that its batch took


_SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "text": pa.string(),
        "tokens": pa.list_(pa.int32()),
        "dropped": pa.int32(),
        "seconds": pa.float32(),
    }
)


class Shelf:
    """The part of the store for one range of query images."""

    def __init__(self, folder: Path, first: str, last: str, facts: dict[str, Any]) -> None:
        self._folder, self._facts = folder, facts
        self._first, self._last = first[:_RANGE_DIGITS], last[:_RANGE_DIGITS]
        self._waiting: list[dict[str, Any]] = []
        self._flushed = time.monotonic()

    def find(self, keys: Collection[str]) -> dict[str, Prediction]:
        found, wanted = {}, pa.array(list(keys), pa.string())
        # In a fixed order: if two writers disagreed, by rounding, every later reader takes the same answer.
        for chunk in sorted(self._folder.glob("*.parquet")):
            first, last, _ = chunk.name.split("-")
            if first <= self._last and self._first <= last:
                table = read_result(chunk)[0]
                for row in table.filter(pc.is_in(table["key"], wanted)).to_pylist():
                    key = row.pop("key")
                    found[key] = Prediction(**row)
        return found

    def add(self, predictions: dict[str, Prediction]) -> None:
        self._waiting += [{"key": key, **prediction._asdict()} for key, prediction in predictions.items()]
        if time.monotonic() - self._flushed >= FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            name = f"{self._first}-{self._last}-{uuid.uuid4().hex}.parquet"
            write_result(self._folder / name, pa.Table.from_pylist(self._waiting, _SCHEMA), self._facts)
        self._waiting, self._flushed = [], time.monotonic()


@contextmanager
def shelf(folder: Path, first: str, last: str, facts: dict[str, Any]) -> Iterator[Shelf]:
    """What was added is written out even if the job is being stopped."""
    opened = Shelf(folder, first, last, facts)
    try:
        yield opened
    finally:
        opened.flush()
