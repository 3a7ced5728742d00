"""The files of the store: immutable, and named FIRST-LAST-CHECKSUM.parquet.

FIRST and LAST bound the keys of the query images inside, so a job reads only the chunks near its own work.
"""

import hashlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from mmices.backends.backend import Prediction
from mmices.errors import DamagedFile
from mmices.files import atomic, file_sha256
from mmices.results import read_result, result_bytes

_RANGE_DIGITS = 8
_CHECKSUM_DIGITS = 40  # format 1 has 32 random digits in their place
_SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "text": pa.string(),
        "tokens": pa.list_(pa.int32()),
        "dropped": pa.int32(),
        "seconds": pa.float32(),
        "log_probabilities": pa.list_(pa.float32()),
        "truncated": pa.bool_(),
        "choice_lengths": pa.list_(pa.int32()),
        "refused": pa.bool_(),
    }
)

ImageRange = tuple[str, str]
ALL_IMAGES = ("0", "g")


def write_chunk(folder: Path, images: ImageRange, predictions: Mapping[str, Prediction], facts: dict[str, Any]) -> Path:
    rows = [{"key": key, **prediction._asdict()} for key, prediction in predictions.items()]
    content = result_bytes(pa.Table.from_pylist(rows, _SCHEMA), facts)
    first, last = (key[:_RANGE_DIGITS] for key in images)
    checksum = hashlib.sha256(content).hexdigest()[:_CHECKSUM_DIGITS]
    chunk = folder / f"{first}-{last}-{checksum}.parquet"
    with atomic(chunk) as partial:
        partial.write_bytes(content)
    return chunk


def read_chunks(
    folder: Path, images: ImageRange = ALL_IMAGES, columns: Sequence[str] | None = None, set_aside: bool = False
) -> Iterator[tuple[pa.Table, dict[str, Any]]]:
    """The rows and facts of the sound chunks that may hold those query images, in a fixed order."""
    for chunk in sorted(folder.glob("*-*-*.parquet")):
        first, last, checksum = chunk.stem.split("-", 2)
        if images[1][:_RANGE_DIGITS] < first or last < images[0][:_RANGE_DIGITS]:
            continue
        try:
            if len(checksum) == _CHECKSUM_DIGITS and not file_sha256(chunk).startswith(checksum):
                raise DamagedFile
            yield read_result(chunk, columns)
        except FileNotFoundError:  # another job has just set it aside
            continue
        except DamagedFile:
            if set_aside:
                print(f"{chunk} is damaged; its answers will be computed again.", file=sys.stderr)
                with suppress(FileNotFoundError):
                    chunk.replace(chunk.with_suffix(".damaged"))
