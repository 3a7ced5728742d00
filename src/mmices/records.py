"""Rows of a user's JSONL, CSV or Parquet file, with every value kept as the text it was written as."""

import ast
import csv
import io
import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from mmices.errors import InputError
from mmices.files import read_text

MAX_ROW_CHARACTERS = 1_000_000
_json = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).decode
_PLURALS = {"answer": "answers", "caption": "captions"}


@dataclass(frozen=True)
class Record:
    """One row. `place` names its file and line for error messages."""

    place: str
    fields: dict[str, Any]

    def verbatim(self, column: str) -> str:
        """The value exactly as written, possibly empty."""
        return self._scalar(column, self.fields.get(column))

    def text(self, column: str) -> str:
        if not (text := _tidy(self.verbatim(column))):
            raise InputError(f"{self.place}: '{column}' is empty")
        return text

    def texts(self, column: str) -> list[str]:
        """A list that has some text in it."""
        texts = [_tidy(text) for text in self.items(column)]
        if not any(texts):
            raise InputError(f"{self.place}: '{column}' is empty")
        return texts

    def items(self, column: str) -> list[str]:
        """A list, which a table's cell may spell as JSON or Python; one value serves for a list of one."""
        value = self.fields.get(column)
        if isinstance(value, str) and value.strip()[:1] + value.strip()[-1:] == "[]":
            value = self._parse_list(column, value.strip())
        if value is None or value == "":
            return []
        return [self._scalar(column, item) for item in (value if isinstance(value, list) else [value])]

    def path(self, text: str) -> str:
        return text.strip().replace("\\", "/")

    def _parse_list(self, column: str, text: str) -> Any:
        with suppress(ValueError):
            return _json(text)
        with suppress(ValueError, SyntaxError):
            items = ast.parse(text, mode="eval").body
            # Python would read numpy's ['a' 'b'] as the one string 'ab'.
            if isinstance(items, ast.List) and (len(items.elts) > 1 or not ("' '" in text or '" "' in text)):
                return ast.literal_eval(items)
        raise InputError(f'{self.place}: \'{column}\' looks like a list but is not one; write it as ["a", "b"]')

    def _scalar(self, column: str, value: Any) -> str:
        if value is None:
            raise InputError(f"{self.place}: '{column}' has no value")
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise InputError(f"{self.place}: '{column}' must be text, not {str(value)[:40]}")
        return str(value)


def read_records(path: Path, required: Sequence[str]) -> list[Record]:
    """The rows that are not blank. Column names ignore case and outer spaces."""
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json"):
        rows = _json_lines(path)
    elif suffix in (".csv", ".tsv", ".txt"):
        rows = _table(path, required)
    elif suffix == ".parquet":
        rows = _parquet(path)
    else:
        raise InputError(f"{path}: expected a .jsonl, .csv, .tsv or .parquet file")
    records = []
    for place, names, values in rows:
        fields = dict(zip(names, values, strict=True))
        for column in required:
            if names.count(column) != 1:
                problem = "stands twice" if column in fields else "is missing"
                raise InputError(f"{place}: '{column}' {problem}; found {', '.join(names)}")
        records.append(Record(place, fields))
    if not records:
        raise InputError(f"{path} has no rows")
    return records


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


@lru_cache(maxsize=64)
def _columns(*names: str) -> list[str]:
    lowered = ["_".join(name.lower().split()) for name in names]
    return [name if _PLURALS.get(name) in lowered else _PLURALS.get(name, name) for name in lowered]


def _json_lines(path: Path) -> _Rows:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        place = f"{path}, line {number}"
        if len(line) > MAX_ROW_CHARACTERS:
            raise InputError(f"{place}: longer than the limit of {MAX_ROW_CHARACTERS:,} characters")
        if not line.strip():
            continue
        try:
            row = _json(line)
        except json.JSONDecodeError as error:
            raise InputError(f"{place}: not one JSON object on one line ({error.msg}, column {error.colno})") from None
        if not isinstance(row, dict):
            raise InputError(f"{place}: expected one JSON object per line")
        yield place, _columns(*row), list(row.values())


def _table(path: Path, required: Sequence[str]) -> _Rows:
    text = read_text(path)
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    header_line, separator = _find_header(path, text, required)
    reader = csv.reader(islice(io.StringIO(text), header_line, None), delimiter=separator, skipinitialspace=True)
    start = line = header_line + 1
    try:
        names = _columns(*next(reader))
        width = max(position for position, name in enumerate(names, 1) if name)
        reader = csv.reader(
            islice(io.StringIO(text), start, None), delimiter=separator, skipinitialspace=True, strict=True
        )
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


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[int, str]:
    """The line that names the required columns, which may follow a title, and the separator that it uses."""
    missing = list(required)
    for number, line in enumerate(islice(io.StringIO(text), 20)):
        for separator in ",;\t|":
            names = _columns(*(cell.strip('" \n') for cell in line.split(separator)))
            missing = min(missing, [column for column in required if column not in names], key=len)
            if not missing:
                return number, separator
    raise InputError(f"{path}: no column named {', '.join(map(repr, missing))}; it needs {', '.join(required)}")


def _parquet(path: Path) -> _Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(path).read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path}: {error}") from None
    names = _columns(*table.column_names)
    for number, values in enumerate(zip(*(column.to_pylist() for column in table.columns), strict=True), 1):
        if any(value is not None for value in values):
            yield f"{path}, row {number}", names, values
