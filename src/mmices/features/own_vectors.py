"""A user's own vectors in place of an encoder: a Parquet file of `id` and `vector`."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from mmices.datasets.examples import Examples
from mmices.errors import InputError
from mmices.records import column_name

_SIDES = ("support", "queries")


def read_vectors(file: Path, examples: Examples) -> NDArray[np.float32]:
    """One unit vector for each example. A column `side` tells apart ids that the two sides share."""
    try:
        table = pq.read_table(file)
        table = table.rename_columns(list(map(column_name, table.column_names)))
        if missing := {"id", "vector"} - set(table.column_names):
            raise InputError(f"{file}: no column named '{min(missing)}'; it needs id and vector")
        ids = pc.utf8_trim_whitespace(table["id"].cast(pa.string())).to_pylist()
        lengths = pc.fill_null(pc.list_value_length(table["vector"]), 0).to_numpy()
        values = pc.list_flatten(table["vector"]).cast(pa.float32(), safe=False).to_numpy()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file}: expected ids, and lists of numbers as vectors ({str(error)[:120]})") from None
    if (differs := lengths != lengths[:1]).any():
        row = differs.argmax()
        raise InputError(
            f"{file}, row {row + 1}: its vector has {lengths[row]} numbers, and the first has {lengths[0]}"
        )

    sides = table["side"].to_pylist() if "side" in table.column_names else [None] * len(ids)
    rows = _rows(file, examples, ids, sides)
    vectors = values.reshape(len(ids), -1)[rows]
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    if (is_void := ~np.isfinite(norms) | (norms == 0)).any():
        raise InputError(f"{file}, row {rows[is_void.argmax()] + 1}: a vector must be finite and not all zero")
    return vectors / norms


def _rows(file: Path, examples: Examples, ids: list[str], sides: list[str | None]) -> list[int]:
    places: dict[tuple[str | None, str], int] = {}
    for row, key in enumerate(zip(sides, ids, strict=True)):
        if places.setdefault(key, row) != row:
            raise InputError(f"{file}, row {row + 1}: duplicate id '{key[1]}'; if both sides have it, add `side`")

    rows = []
    contents: dict[int, tuple[str, str]] = {}
    columns = (examples.table[name].to_pylist() for name in ("id", "image_key", "question"))
    for number, (name, *content) in enumerate(zip(*columns, strict=True)):
        side = _SIDES[number >= examples.support_size]
        found = places.get((side, name), places.get((None, name)))
        if found is None:
            raise InputError(f"{file} has no vector for the id '{name}' of the {side}")
        if contents.setdefault(found, tuple(content)) != tuple(content):
            raise InputError(
                f"{file}: '{name}' is an id on both sides; add a column `side` that says support or queries"
            )
        rows.append(found)
    return rows
