"""Pictures inside Parquet files. Those that a run needs are copied out, one file for each distinct picture."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from mmices.errors import InputError
from mmices.files import WORK, atomic
from mmices.records import Embedded

FOLDER = WORK / "examples" / "pictures"
_ROWS_AT_ONCE = 16
_SUFFIXES = {b"\xff\xd8": ".jpg", b"\x89P": ".png"}


class EmbeddedPictures:
    """Planning a run reads none of them, so this class knows a picture only by where it lies."""

    def name(self, cells: Iterable[Embedded]) -> dict[Embedded, str | None]:
        """None for a cell that only names a file."""
        return {cell: None if cell.path else str(cell) for cell in cells}


class Unpacker(EmbeddedPictures):
    def __init__(self, folder: Path = FOLDER) -> None:
        self._folder = folder
        self._cells: dict[str, Embedded] = {}

    def name(self, cells: Iterable[Embedded]) -> dict[Embedded, str | None]:
        """The path that each will have, by its content."""
        names: dict[Embedded, str | None] = {}
        for cell, content in _contents(cells):
            names[cell] = None
            if content is not None:
                name = str(self._folder / (hashlib.sha256(content).hexdigest()[:32] + _SUFFIXES.get(content[:2], "")))
                self._cells.setdefault(name, cell)
                names[cell] = name
        return names

    def unpack(self, paths: Collection[str]) -> None:
        wanted = {cell: Path(name) for name, cell in self._cells.items() if name in paths and not Path(name).exists()}
        for cell, content in _contents(wanted):
            with atomic(wanted[cell], sync=False) as partial:
                partial.write_bytes(content or b"")


def _contents(cells: Iterable[Embedded]) -> Iterator[tuple[Embedded, bytes | None]]:
    by_column: dict[tuple[Path, str], dict[int, list[Embedded]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        by_column[cell.file, cell.column][cell.row].append(cell)
    for (file, column), by_row in by_column.items():
        for row, value in enumerate(_column(file, column)):
            for cell in by_row.get(row, ()):
                item = value[cell.position] if isinstance(value, list) else value
                yield cell, item["bytes"] if isinstance(item, dict) else item


def _column(file: Path, column: str) -> Iterator[Any]:
    """A few rows at a time."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as stored:
            for batch in stored.iter_batches(_ROWS_AT_ONCE, columns=[column], use_threads=False):
                yield from batch[0].to_pylist()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file}: the pictures in '{column}' cannot be read: {error}") from None
