"""Where results lie, and the format of those that outlive releases."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmices.cells import Cell
from mmices.errors import InputError
from mmices.files import CACHE, RESULTS, atomic

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT = 1
GENERATIONS = RESULTS / "generations"
SCORES = RESULTS / "scores"
PREDICTIONS = RESULTS / "predictions"
IMAGE_CACHE = CACHE / "images"
TABLES = RESULTS / "tables"
REPORT = RESULTS / "report.html"


def table_files(name: str) -> list[Path]:
    return [TABLES / f"{name}.{suffix}" for suffix in ("csv", "md", "tex")]


def figure_files(name: str) -> list[Path]:
    return [RESULTS / "figures" / f"{name}.{suffix}" for suffix in ("pdf", "png")]


def file_stem(cell: Cell) -> str:
    """What a cell's files are called, before the fingerprint of everything that went into them."""
    return cell.name.replace(" ", "_").encode()[:200].decode(errors="ignore")


def write_result(path: Path, table: "pa.Table", facts: dict[str, Any]) -> None:
    import pyarrow.parquet as pq

    with atomic(path) as partial:
        pq.write_table(table.replace_schema_metadata(metadata(facts)), partial, compression="zstd")


def metadata(facts: dict[str, Any]) -> dict[str, str]:
    return {"mmices": json.dumps({**facts, "format": FORMAT})}


def read_result(path: Path, columns: Sequence[str] | None = None) -> tuple["pa.Table", dict[str, Any]]:
    """The rows and the facts recorded with them."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            facts = json.loads(file.metadata.metadata[b"mmices"])
            if facts["format"] != FORMAT:
                raise InputError(f"{path} has format {facts['format']} and this mmices reads {FORMAT}; upgrade mmices")
            return file.read(columns, use_threads=False), facts
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} is damaged ({error}). Delete it, and it will be made again.") from None
