"""An imagefolder: a folder for each class, or pictures with a metadata file."""

import os
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from mmices.errors import InputError
from mmices.records import Record, Required, read_records

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_FILE_COLUMNS = ("file_name", "file_names")


def _files(folder: Path) -> list[Path]:
    """In the order of their paths, without what file managers and archivers leave behind."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found, key=Path.as_posix)


def metadata_files(folder: Path) -> list[Path]:
    return [file for file in _files(folder) if file.name.lower() in _METADATA]


def read_imagefolder(folder: Path, required: Sequence[Required]) -> list[Record]:
    """Image paths start at the working folder. `required` are the columns of a metadata file besides those."""
    if files := metadata_files(folder):
        return [_with_images(row, file.parent) for file in files for row in read_records(file, required)]

    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    pictures = [file for file in _files(folder) if file.suffix.lower() in suffixes]
    if not pictures:
        raise InputError(f"{folder} holds no pictures. For Parquet shards, write a pattern such as {folder}/*.parquet")
    for picture in pictures:
        if len(picture.parts) != len(pictures[0].parts):
            raise InputError(f"{picture} lies at another depth than {pictures[0]}; put each in its class's folder")
    return [
        Record(
            str(picture), {"image": str(picture)} | ({} if picture.parent == folder else {"label": picture.parent.name})
        )
        for picture in pictures
    ]


def _with_images(row: Record, folder: Path) -> Record:
    """`file_name` becomes `image`, and `left_file_name` becomes `left`."""
    images = {}
    for column in row.fields:
        if column.endswith(_FILE_COLUMNS):
            name = column.rpartition("file_name")[0].rstrip("_") or "image"
            images[name] = [str(folder / row.path(file)) for file in row.items(column)]
    if not images:
        raise InputError(f"{row.place}: 'file_name' is missing; found {', '.join(row.fields)}")
    return Record(row.place, row.fields | images, row.is_flat)
