"""Where results lie, and the format of those that outlive releases."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmices.cells import Cell
from mmices.errors import InputError
from mmices.files import CACHE, RESULTS, WORK, atomic, reading

if TYPE_CHECKING:
    import pyarrow as pa

# Format 2 adds `log_probabilities` and `truncated`, and lists the images of each example in a sampled prompt.
FORMAT = 2
GENERATIONS = RESULTS / "generations"
SCORES = RESULTS / "scores"
PREDICTIONS = RESULTS / "predictions"
PINNED_WEIGHTS = RESULTS / "weights"
IMAGE_CACHE = CACHE / "images"
IMAGE_CACHE_GIGABYTES = "MMICES_IMAGE_CACHE_GIGABYTES"  # how jobs are told the config's bound
FIGURES = RESULTS / "figures"
TABLES = RESULTS / "tables"
REPORT = RESULTS / "report.html"
# These follow a table's name in the names of its further files.
COMPARISONS = ".comparisons"
VS_PAPER = ".vs-paper"

# These begin the names of columns in a score file: one for each further or corpus metric, and each of a breakdown.
STATISTICS = "statistics:"
PART = "part:"
PARQUET_OPTIONS = {"compression": "zstd", "write_page_checksum": True}


def table_files(name: str) -> list[Path]:
    return [TABLES / f"{name}.{suffix}" for suffix in ("csv", "md", "tex")]


def plain_table_file(name: str) -> Path:
    return WORK / "drawn" / "plain" / f"{name}.txt"


def comparisons_file(name: str) -> Path:
    return TABLES / f"{name}{COMPARISONS}.csv"


def figure_files(name: str) -> list[Path]:
    return [FIGURES / f"{name}.{suffix}" for suffix in ("pdf", "png")]


def file_stem(cell: Cell) -> str:
    """What a cell's files are called, before the fingerprint of everything that went into them."""
    return cell.name.replace(" ", "_").encode()[:200].decode(errors="ignore")


def write_result(path: Path, table: "pa.Table", facts: dict[str, Any]) -> None:
    with atomic(path) as partial:
        partial.write_bytes(result_bytes(table, facts))


def result_bytes(table: "pa.Table", facts: dict[str, Any]) -> bytes:
    import pyarrow.parquet as pq

    stream = io.BytesIO()
    pq.write_table(table.replace_schema_metadata(metadata(facts)), stream, **PARQUET_OPTIONS)
    return stream.getvalue()


def metadata(facts: dict[str, Any]) -> dict[str, str]:
    return {"mmices": json.dumps({**facts, "format": FORMAT})}


def read_result(path: Path, columns: Sequence[str] | None = None) -> tuple["pa.Table", dict[str, Any]]:
    """The rows and the facts recorded with them."""
    with open_parquet(path) as file:
        facts = json.loads(file.metadata.metadata[b"mmices"])
        if facts["format"] > FORMAT:
            raise InputError(f"{path} has format {facts['format']} and this mmices reads {FORMAT}; upgrade mmices")
        return file.read(columns, use_threads=False), facts


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """A Parquet file that the workflow wrote."""
    import pyarrow.parquet as pq

    with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        yield file
