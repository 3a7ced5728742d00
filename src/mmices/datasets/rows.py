"""A user's own dataset: rows in files of any format, in shards, or in an imagefolder."""

import glob
import os.path
from pathlib import Path
from typing import Any

from mmices.datasets.embedded import EmbeddedPictures
from mmices.datasets.example import Example, Sides, id_order, linked
from mmices.datasets.imagefolder import metadata_files, read_imagefolder
from mmices.draws import subset
from mmices.errors import InputError
from mmices.grouping import grouped
from mmices.options.datasets import RowFiles
from mmices.records import Embedded, Record, column_name, read_records, require_unique, spellings
from mmices.tasks import TASKS

_USUAL_NAMES = {"image": ("images", "file_name"), "answers": ("label",), "captions": ("answers",)}


def row_files(location: Path) -> list[Path]:
    """The files that hold the rows. A name may be a pattern."""
    if location.is_dir():
        return metadata_files(location)
    matches = [] if location.exists() else glob.glob(str(location), recursive=True)  # noqa: PTH207 - may be absolute
    return sorted(map(Path, matches)) or [location]


def read_rows(dataset: RowFiles, embedded: EmbeddedPictures) -> Sides:
    if dataset.source:
        return _divided(RowReader(dataset, embedded).read(dataset.source, needs_answers=True), dataset)
    assert dataset.support and dataset.queries
    reader = RowReader(dataset, embedded)
    return reader.read(dataset.support, needs_answers=True), reader.read(dataset.queries, needs_answers=False)


class RowReader:
    def __init__(self, dataset: RowFiles, embedded: EmbeddedPictures, first_number: int = 1) -> None:
        self._first_number = first_number  # of rows without ids
        self._dataset = dataset
        self._embedded = embedded
        self._task = TASKS[dataset.task]
        self._answers = self._task.answers_column
        self._question = dataset.question or self._task.default_question

    def _names(self, ours: str) -> tuple[str, ...]:
        """What a column may be called, in order of preference."""
        columns = self._dataset.columns
        theirs = columns.get(ours) or (columns.get("answers") if ours == self._answers else None)
        return spellings(theirs[0]) if theirs else (ours, *_USUAL_NAMES.get(ours, ()))

    def _records(self, location: Path, needs_answers: bool) -> list[Record]:
        needed = ["image"]
        needed += ["question"] if self._task.has_question and not self._question else []
        needed += [self._answers] if needs_answers else []
        needed += [ours for ours in ("id", "question", "choices") if ours in self._dataset.columns]
        required = [*map(self._names, needed), *map(spellings, filter(None, [self._dataset.group]))]
        required += map(spellings, self._dataset.columns.get("image", ())[1:])
        if location.is_dir():
            return read_imagefolder(location, required[1:2] or [("file_name", "file_names")])
        return [record for file in row_files(location) for record in read_records(file, required)]

    def _renamed(self, row: Record) -> Record:
        """With our columns beside theirs."""
        fields = dict(row.fields)
        for ours in ("id", "image", "question", self._answers, "choices"):
            fields[ours] = row.first_of(self._names(ours))
        return Record(row.place, fields, row.is_flat)

    def _image_cells(self, row: Record) -> list[str | Embedded]:
        further = map(column_name, self._dataset.columns.get("image", ())[1:])
        cells = [cell for column in ("image", *further) for cell in row.images(column)]
        if not cells:
            raise InputError(f"{row.place}: 'image' is empty")
        return cells

    def read(self, location: Path, needs_answers: bool) -> list[Example]:
        records = self._records(location, needs_answers)
        if needs_answers and location.is_dir() and not any(self._renamed(row).has(self._answers) for row in records):
            raise InputError(
                f"{location} gives no answers; it needs a folder for each class, or a metadata.csv with them"
            )
        return self.examples(records, Path() if location.is_dir() else self._dataset.images, needs_answers)

    def examples(self, records: list[Record], folder: Path, needs_answers: bool) -> list[Example]:
        """Image paths start at `folder`."""
        has_ids = any(name in row.fields for row in records for name in self._names("id"))
        rows = list(map(self._renamed, records))
        has_answers = needs_answers or any(row.has(self._answers) for row in rows)
        cells = list(map(self._image_cells, rows))
        names = self._embedded.name(cell for own in cells for cell in own if isinstance(cell, Embedded))

        def path(cell: str | Embedded, row: Record) -> str:
            if isinstance(cell, Embedded) and (name := names[cell]):
                return name
            if not (text := cell.path if isinstance(cell, Embedded) else cell):
                raise InputError(f"{row.place}: 'image' is empty")
            return os.path.normpath(folder / row.path(text))

        examples = []
        for number, (row, own) in enumerate(zip(rows, cells, strict=True), self._first_number):
            images = tuple(path(cell, row) for cell in own)
            examples.append(self._example(row, row.text("id") if has_ids else str(number), images, has_answers))
        require_unique((example.id, example.place) for example in examples if not self._task.one_per_image)
        return _one_per_image(examples) if self._task.one_per_image else examples

    def _example(self, row: Record, name: str, images: tuple[str, ...], has_answers: bool) -> Example:
        question = ""
        if self._task.has_question:
            question = row.text("question") if row.has("question") or not self._question else self._question
        answers = tuple(row.texts(self._answers)) if has_answers else ()
        choices = tuple(row.texts("choices")) if self._task.has_choices and row.has("choices") else ()
        ours = ("id", "image", "question", self._answers, "choices")
        columns = {
            column: text for column, value in row.fields.items() if column not in ours and (text := _text(value))
        }
        group = ""
        if self._dataset.group and not (group := _text(row.first_of(spellings(self._dataset.group)))):
            raise InputError(f"{row.place}: '{self._dataset.group}' is empty, and it is the dataset's `group`")
        return Example(name, images, "\n".join(images), question, answers, row.place, columns, choices, group)


def _text(value: Any) -> str:
    """Of a column that we only pass on. A structure has none."""
    if isinstance(value, list):
        return ", ".join(filter(None, map(_text, value)))
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, dict | Embedded):
        return ""
    return " ".join(str(value).encode(errors="replace").decode().split())


def _one_per_image(examples: list[Example]) -> list[Example]:
    """Rows on one image are one example, under the lowest of their ids. Rows that say the same count once."""
    by_image = grouped(sorted(examples, key=id_order), lambda example: (example.images, example.group))
    merged = []
    for rows in by_image.values():
        answers = tuple(answer for given in dict.fromkeys(row.answers for row in rows) for answer in given)
        merged.append(rows[0]._replace(answers=answers))
    return merged


def _divided(examples: list[Example], dataset: RowFiles) -> Sides:
    """By image, so that none is on both sides. The draw goes by ids, so it is the same in any format."""
    examples = sorted(examples, key=id_order)
    leaders = linked([example.images for example in examples])
    distinct = sorted(set(leaders))
    if len(distinct) < 2:
        raise InputError(f"{dataset.source}: all its rows are linked by their images, so it cannot be divided")
    count = min(max(1, round(dataset.query_share * len(distinct))), len(distinct) - 1)
    asked = {distinct[place] for place in subset([examples[row].id for row in distinct], count, "division")}
    support = [example for example, leader in zip(examples, leaders, strict=True) if leader not in asked]
    queries = [example for example, leader in zip(examples, leaders, strict=True) if leader in asked]
    return support, queries
