"""The prediction store: answers by content, which any number of jobs add to without locks."""

import hashlib
import json
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mmices.backends.backend import Prediction
from mmices.prompts.prompt import Request
from mmices.store.chunks import ImageRange, read_chunks, write_chunk

FLUSH_SECONDS = 30
_MOST_CHUNKS = 32  # that one block of prompts leaves


def request_key(request: Request, drops_from_the_end: bool) -> str:
    """`drops_from_the_end` says which demonstrations would go from a prompt that is too long."""
    images = "".join(image.key for image in request.images)
    parts = [str(request.max_new_tokens), str(drops_from_the_end), images, request.text]
    if request.further_stops:
        parts.insert(0, str(request.further_stops))
    if request.continuations:
        parts.insert(0, json.dumps(request.continuations))
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


def find(folders: Iterable[Path], images: ImageRange, keys: Collection[str]) -> dict[str, Prediction]:
    """If two writers disagreed, by rounding, every reader takes the same one of their answers."""
    wanted = pa.array(list(keys), pa.string())
    found = {}
    for folder in folders:
        for table, _ in read_chunks(folder, images, set_aside=True):
            for row in table.filter(pc.is_in(table["key"], wanted)).to_pylist():
                key = row.pop("key")
                found[key] = Prediction(**{"truncated": None} | row)
    return found


def limits_in(folders: Iterable[Path], images: ImageRange) -> set[int]:
    """The token limits that answers for those images were generated under. Format 1 does not say."""
    chunks = (facts for folder in folders for _, facts in read_chunks(folder, images, columns=[]))
    return {limit for facts in chunks for limit in facts.get("limits", range(1, 33))}


class Writer:
    """Adds the answers for one range of query images."""

    def __init__(self, folder: Path, images: ImageRange, facts: dict[str, Any]) -> None:
        self._folder = folder
        self._images = images
        self._facts = facts
        self._waiting: dict[str, Prediction] = {}
        self._flushed = time.monotonic()
        self._written: dict[Path, dict[str, Prediction]] = {}

    def add(self, predictions: Mapping[str, Prediction]) -> None:
        self._waiting.update(predictions)
        if time.monotonic() - self._flushed >= FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            self._written[write_chunk(self._folder, self._images, self._waiting, self._facts)] = self._waiting
        self._waiting = {}
        self._flushed = time.monotonic()

    def merge(self) -> None:
        """Many small chunks become one, which is quicker to search."""
        if len(self._written) > _MOST_CHUNKS:
            together = {key: one for part in self._written.values() for key, one in part.items()}
            write_chunk(self._folder, self._images, together, self._facts)
            for chunk in self._written:
                chunk.unlink(missing_ok=True)


@contextmanager
def writing(folder: Path, images: ImageRange, facts: dict[str, Any]) -> Iterator[Writer]:
    """What was added is written out even if the job is being stopped."""
    writer = Writer(folder, images, facts)
    try:
        yield writer
    finally:
        writer.flush()
    writer.merge()
