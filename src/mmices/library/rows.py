"""The rows that a selector is given: dictionaries, a dataset's file, or a folder of labelled pictures."""

import json
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from mmices.datasets.embedded import Unpacker
from mmices.datasets.example import Example
from mmices.datasets.examples import one_or_all
from mmices.datasets.imagefolder import read_imagefolder
from mmices.datasets.inspection import inspect_image
from mmices.datasets.rows import RowReader, row_files
from mmices.errors import InputError
from mmices.options.datasets import RowFiles
from mmices.picture import Picture, picture_of, saved_in
from mmices.records import read_records, record_of
from mmices.tasks import TASKS

Rows = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
_IMAGE_KEYS = ("image", "images", "file_name")


class Row(NamedTuple):
    example: Example
    pictures: tuple[Picture, ...]
    thumbnails: list[bytes]
    given: str  # as JSON, with null for each picture that came without a file


def task_of(rows: Rows) -> str:
    """By the first row's columns."""
    if isinstance(rows, str | os.PathLike):
        path = Path(rows)
        records = (
            read_imagefolder(path, ["file_name"])
            if path.is_dir()
            else read_records(row_files(path)[0], [("image", *_IMAGE_KEYS)])
        )
    else:
        records = [record_of(row, "") for row in list(rows)[:1] if isinstance(row, Mapping)]
    columns = records[0].fields if records else {"question": ""}
    if "choices" not in columns and "question" in columns:
        return "vqa"
    return "caption" if "captions" in columns else "choice"


def read(rows: Rows, dataset: RowFiles, first_number: int, held: Path, needs_answers: bool) -> list[Row]:
    """Pictures without a file of their own are written to `held`."""
    unpacker = Unpacker(held)
    reader = RowReader(dataset, unpacker, first_number)
    given = {}
    if isinstance(rows, str | os.PathLike):
        examples = reader.read(Path(rows), needs_answers)
        unpacker.unpack({image for example in examples for image in example.images})
    else:
        records = []
        for number, row in enumerate(rows, 1):
            if not isinstance(row, Mapping):
                raise InputError(f"row {number}: expected a dictionary of image, question and answers")
            given[f"row {number}"] = row
            records.append(record_of({name: _with_paths(value, held) for name, value in row.items()}, f"row {number}"))
        examples = reader.examples(records, dataset.images, needs_answers)

    found = _inspected(examples)
    return [
        Row(
            example,
            tuple(found[image][0] for image in example.images),
            [found[image][1] for image in example.images],
            json.dumps(dict(given.get(example.place) or _as_row(example, dataset, held)), default=_plain),
        )
        for example in examples
    ]


def _inspected(examples: list[Example]) -> dict[str, tuple[Picture, bytes]]:
    """By path, each picture and its thumbnail."""
    places = {image: example.place for example in reversed(examples) for image in example.images}

    def inspect(path: str) -> tuple[Picture, bytes]:
        absolute = str(Path(path).absolute())
        try:
            key, width, height, thumbnail = inspect_image(absolute)
        except InputError as error:
            raise InputError(f"{error} ({places[path]})") from None
        return Picture(key, absolute, width, height), bytes.fromhex(thumbnail)

    with ThreadPoolExecutor(8) as pool:
        return dict(zip(places, pool.map(inspect, places), strict=True))


def _with_paths(value: Any, held: Path) -> Any:
    if isinstance(value, list | tuple):
        return [_with_paths(item, held) for item in value]
    if isinstance(value, Image.Image):
        return saved_in(held, picture_of(value)).path
    return _plain(value) if isinstance(value, os.PathLike) or hasattr(value, "tolist") else value


def _plain(value: Any) -> Any:
    if isinstance(value, Image.Image):
        return None
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _as_row(example: Example, dataset: RowFiles, held: Path) -> dict[str, Any]:
    task = TASKS[dataset.task]
    images: list[Any] = [None if Path(image).parent == held else image for image in example.images]
    row = {"id": example.id, "image": one_or_all(images), task.answers_column: example.answers}
    row |= {"question": example.question} if task.has_question else {}
    row |= {"choices": example.choices} if example.choices else {}
    return {**example.columns, **row}


def as_given(given: str, pictures: tuple[Picture, ...]) -> dict[str, Any]:
    """A picture that came without a file is a Pillow image again."""
    row = json.loads(given)
    for name in (name for name in row if name.lower() in _IMAGE_KEYS):
        if row[name] is None:
            row[name] = pictures[0].open()
        elif isinstance(row[name], list) and len(row[name]) == len(pictures):
            row[name] = [item or picture.open() for item, picture in zip(row[name], pictures, strict=True)]
    return row
