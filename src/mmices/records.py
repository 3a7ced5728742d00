"""Rows of a user's JSON, JSONL, CSV or Parquet file, with every value kept as the text it was written as."""

import ast
import csv
import io
import json
import re
import tokenize
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from mmices.errors import InputError
from mmices.files import not_utf8, read_json

MAX_ROW_CHARACTERS = 1_000_000
_AS_WRITTEN: dict[str, Any] = {"parse_int": str, "parse_float": str, "parse_constant": lambda _: None}
_json = json.JSONDecoder(**_AS_WRITTEN).decode
_UNDECODED = re.compile("[\udc80-\udcff]")
_TWICE = {"twice": True}  # the value of a column that stands twice, which matters only if it is used
_PLURALS = {"answer": "answers", "caption": "captions"}


Required = str | tuple[str, ...]  # a column's name, or names of which one will do


class Embedded(NamedTuple):
    """Where a picture lies in a Parquet file. Its bytes are left there."""

    file: Path
    column: str
    row: int
    position: int  # in the cell's list
    path: str | None  # which stands in for the bytes if there are none


@dataclass(frozen=True)
class Record:
    """One row. `place` names its file and line for error messages."""

    place: str
    fields: dict[str, Any]
    is_flat: bool = False  # from a CSV file, whose cells can hold a list only as text

    def has(self, column: str) -> bool:
        value = self.fields.get(column)
        return bool(value.strip()) if isinstance(value, str) else value not in (None, [])

    def first_of(self, columns: Sequence[str]) -> Any:
        """The value in the first of them that the row has."""
        return next((self.fields[column] for column in columns if column in self.fields), None)

    def images(self, column: str) -> list[str | Embedded]:
        """One or a list, without empty ones. A file's name keeps its spelling."""
        value = self.structure(column)
        items = [item for item in (value if isinstance(value, list) else [value]) if item is not None]
        cells = [item if isinstance(item, Embedded) else self._scalar(column, item).strip() for item in items]
        return [cell for cell in cells if cell != ""]

    def verbatim(self, column: str) -> str:
        """The value exactly as written, possibly empty."""
        return self._scalar(column, self.fields.get(column))

    def text(self, column: str) -> str:
        if not (text := _tidy(self.verbatim(column))):
            raise InputError(f"{self.place}: '{column}' is empty")
        return text

    def texts(self, column: str) -> list[str]:
        """The items of a list that are not empty; there must be one."""
        texts = list(filter(None, map(_tidy, self.items(column))))
        if not texts:
            raise InputError(f"{self.place}: '{column}' is empty")
        return texts

    def items(self, column: str) -> list[str]:
        """A list; one value serves for a list of one. An item may be a record such as {"answer": "a"}."""
        value = self.structure(column)
        if value is None or value == "":
            return []
        singular = column.removesuffix("s")
        items = value if isinstance(value, list) else [value]
        return [self._scalar(column, item.get(singular, item) if isinstance(item, dict) else item) for item in items]

    def structure(self, column: str) -> Any:
        """The value, with a list that a CSV cell spells as JSON or Python parsed."""
        value = self.fields.get(column)
        if self.is_flat and isinstance(value, str) and value.strip()[:1] + value.strip()[-1:] == "[]":
            return self._parse_list(column, value.strip().replace("\xa0", " "))
        return value

    def path(self, text: str) -> str:
        return text.strip().replace("\\", "/")

    def _parse_list(self, column: str, text: str) -> Any:
        with suppress(ValueError, RecursionError):
            return _json(text)
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError, tokenize.TokenError):
            tokens = tokenize.generate_tokens(io.StringIO(text).readline)
            kinds = [token.type for token in tokens if token.type != tokenize.NL]
            # NumPy writes its lists without commas, and Python would read ['a' 'b'] as the one string 'ab'.
            if (tokenize.STRING, tokenize.STRING) not in pairwise(kinds):
                return ast.literal_eval(text)
        raise InputError(f'{self.place}: \'{column}\' looks like a list but is not one; write it as ["a", "b"]')

    def _scalar(self, column: str, value: Any) -> str:
        if value is None or value is _TWICE:
            raise InputError(f"{self.place}: '{column}' {'stands twice' if value else 'has no value'}")
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise InputError(f"{self.place}: '{column}' must be text, not {str(value)[:40]}")
        if isinstance(value, str) and not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise InputError(f"{self.place}: '{column}' has half of a character, such as a cut emoji")
        return str(value)


def read_records(path: Path, required: Sequence[Required]) -> list[Record]:
    """The rows that are not blank. Column names ignore case and outer spaces."""
    suffix = path.suffix.lower()
    is_flat = suffix in (".csv", ".tsv", ".txt")
    if suffix in (".jsonl", ".ndjson", ".json"):
        rows = _json_array(path) if _first_character(path) == "[" else _json_lines(path)
    elif is_flat:
        rows = _table(path, required)
    elif suffix == ".parquet":
        rows = _parquet(path)
    else:
        raise InputError(f"{path}: expected a .jsonl, .json, .csv, .tsv or .parquet file")
    records = []
    for place, names, values in rows:
        fields = dict(zip(names, values, strict=True))
        if len(fields) < len(names):
            fields |= {name: _TWICE for name in names if names.count(name) > 1}
        for column in (_present(one, names) for one in required):
            if names.count(column) != 1:
                problem = "stands twice" if column in fields else "is missing"
                raise InputError(f"{place}: '{column}' {problem}; found {', '.join(names)}")
        records.append(Record(place, fields, is_flat))
    if not records:
        raise InputError(f"{path} has no rows")
    return records


def record_of(row: Mapping[str, Any], place: str) -> Record:
    """From a dictionary that a user's code gives."""
    values = [list(value) if isinstance(value, tuple) else value for value in row.values()]
    return Record(place, dict(zip(_columns(*map(str, row)), values, strict=True)))


def require_unique(ids: Iterable[tuple[str, str]]) -> None:
    """Refuse an id that stands twice among (id, place) pairs."""
    seen: dict[str, str] = {}
    for name, place in ids:
        if name in seen:
            also = f", first used at {seen[name]}" if seen[name] != place else ""
            raise InputError(f"{place}: duplicate id '{name}'{also}")
        seen[name] = place


_Rows = Iterator[tuple[str, list[str], Sequence[Any]]]


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def column_name(name: str) -> str:
    return "_".join(name.lower().split())


def spellings(name: str) -> tuple[str, ...]:
    """What a column that a user names may be called once it is read."""
    lowered = column_name(name)
    return lowered, _PLURALS.get(lowered, lowered)


def _present(required: Required, names: Sequence[str]) -> str:
    """The name under which a column is there; if it is not, its first."""
    options = [required] if isinstance(required, str) else required
    return next((option for option in options if option in names), options[0])


@lru_cache(maxsize=64)
def _columns(*names: str) -> list[str]:
    lowered = list(map(column_name, names))
    return [name if _PLURALS.get(name) in lowered else _PLURALS.get(name, name) for name in lowered]


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _first_character(path: Path) -> str:
    with _opened(path) as file:
        return file.read(4096).lstrip()[:1]


def _lines(path: Path) -> Iterator[str]:
    """One at a time, so that a file without line ends cannot fill the memory."""
    with _opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise InputError(f"{path}, line {number}: longer than the limit of {MAX_ROW_CHARACTERS:,} characters")
            if not line.isascii() and _UNDECODED.search(line):
                raise not_utf8(path, number)
            yield line


def _json_array(path: Path) -> _Rows:
    for number, row in enumerate(read_json(path, **_AS_WRITTEN), 1):
        place = f"{path}, item {number}"
        if not isinstance(row, dict):
            raise InputError(f"{place}: expected an object")
        yield place, _columns(*row), list(row.values())


def _json_lines(path: Path) -> _Rows:
    for number, line in enumerate(_lines(path), 1):
        place = f"{path}, line {number}"
        if not line.strip():
            continue
        try:
            row = _json(line)
        except json.JSONDecodeError as error:
            raise InputError(f"{place}: not one JSON object on one line ({error.msg}, column {error.colno})") from None
        except RecursionError:
            raise InputError(f"{place}: nested too deeply") from None
        if not isinstance(row, dict):
            raise InputError(f"{place}: expected one JSON object per line")
        yield place, _columns(*row), list(row.values())


def _table(path: Path, required: Sequence[Required]) -> _Rows:
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    header_line, separator = _find_header(path, required)
    lines = islice(_lines(path), header_line, None)
    start = line = header_line + 1
    try:
        names = _columns(*next(csv.reader([next(lines)], delimiter=separator, skipinitialspace=True)))
        width = max(position for position, name in enumerate(names, 1) if name)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        line = start + 1
        for cells in reader:
            place = f"{path}, line {line}"
            line = start + reader.line_num + 1
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(f"{place}: more cells than columns; put quotes around text that has a {separator!r}")
            repeated_header = cells and _columns(cells[0]) == names[:1] and _columns(*cells) == names
            if any(cell.strip() for cell in cells) and not repeated_header:
                yield place, names[:width], [*cells, *[""] * width][:width]
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; is a quote left open?") from None


def _find_header(path: Path, required: Sequence[Required]) -> tuple[int, str]:
    """The line that names the required columns, which may follow a title, and the separator that it uses."""
    missing = needed = [_present(one, ()) for one in required]
    for number, line in enumerate(islice(_lines(path), 20)):
        for separator in ",;\t|":
            names = _columns(*(cell.strip('" \n') for cell in line.split(separator)))
            missing = min(missing, [name for one in required if (name := _present(one, names)) not in names], key=len)
            if not missing:
                return number, separator
    raise InputError(f"{path}: no column named {', '.join(map(repr, missing))}; it needs {', '.join(needed)}")


def _parquet(path: Path) -> _Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            leaves = {leaf.path: leaf for leaf in map(file.schema.column, range(len(file.schema)))}
            binary = {name for name, leaf in leaves.items() if _is_binary(leaf)}
            table = file.read([name for name in leaves if name not in binary])
            whole = file.schema_arrow
            count = file.metadata.num_rows
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    names = _columns(*whole.names)
    features = json.loads((whole.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    columns: list[list[Any]] = []
    for name in whole.names:
        if name in binary or any(leaf.startswith(f"{name}.") and leaf.endswith(".bytes") for leaf in binary):
            cells = table[name].to_pylist() if name in table.column_names else [{}] * count
            columns.append([_embedded(path, name, row, cell) for row, cell in enumerate(cells)])
        elif name in table.column_names:
            columns.append(_values(table[table.column_names.index(name)], features.get(name)))
        else:
            columns.append([None] * count)
    for number, values in enumerate(zip(*columns, strict=True), 1):
        if any(value is not None for value in values):
            yield f"{path}, row {number}", names, values


def _is_binary(leaf: Any) -> bool:
    return leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE"


def _embedded(file: Path, column: str, row: int, cell: Any) -> Any:
    """Hugging Face stores a picture as its `bytes` and its `path`."""
    items = cell if isinstance(cell, list) else [cell]
    found = [
        Embedded(file, column, row, place, item.get("path")) for place, item in enumerate(items) if item is not None
    ]
    return found or None


def _values(column: Any, feature: Any) -> list[Any]:
    """A Parquet column as a person reads it. `feature` is what Hugging Face's metadata says of it."""
    import pyarrow as pa

    while isinstance(feature, list) or "feature" in (feature or {}):  # a list of something
        feature = feature[0] if isinstance(feature, list) else feature["feature"]
    is_list = hasattr(column.type, "value_field")
    is_float = pa.types.is_floating(column.type.value_type if is_list else column.type)
    written: dict[Any, str | None]
    if is_float:  # Arrow writes 2.0 as 2, and a float32 with no more digits than it has
        column = column.cast(pa.large_list(pa.string()) if is_list else pa.string())
        written = {"nan": None}
    elif feature and feature.get("_type") == "ClassLabel":
        written = {-1: None, **dict(enumerate(feature["names"]))}
    else:
        return column.to_pylist()
    return [
        [written.get(item, item) for item in value] if isinstance(value, list) else written.get(value, value)
        for value in column.to_pylist()
    ]
