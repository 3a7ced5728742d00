"""A selector's examples and vectors, in memory and on disk.

A saved index is `index.json` and the segments that it lists. Saving again adds a segment and rewrites no other.
"""

import shutil
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mmices.datasets.copies import are_alike, may_be_copies, quarters
from mmices.datasets.examples import PICTURE, Examples, numbered
from mmices.datasets.overlap import overlapping
from mmices.errors import InputError
from mmices.files import atomic, read_json, write_record
from mmices.picture import Picture, joint_key
from mmices.results import PARQUET_OPTIONS
from mmices.selection.pool import Indices, Pool, Space, Vectors

FORMAT = 1
SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "sort_key": pa.string(),
        "pictures": pa.list_(PICTURE),  # those that the index holds itself have a bare file name
        "thumbnails": pa.list_(pa.binary(144)),
        "image_key": pa.string(),
        "question": pa.string(),
        "answers": pa.list_(pa.string()),
        "choices": pa.list_(pa.string()),
        "group": pa.string(),
        "given": pa.string(),  # the row as the user gave it, in JSON
    }
)
_MANIFEST = "index.json"
_PICTURES = "pictures"


class _Matrix:
    """Rows that can be added to without copying the others each time."""

    def __init__(self, rows: Vectors) -> None:
        self._buffer = rows
        self.rows = rows

    def append(self, more: Vectors) -> None:
        size = len(self.rows) + len(more)
        if size > len(self._buffer):
            self._buffer = np.empty((size + len(self.rows) // 4 + 16, more.shape[1]), np.float32)
            self._buffer[: len(self.rows)] = self.rows.reshape(-1, more.shape[1])
        if len(more):
            self._buffer[len(self.rows) : size] = more
        self.rows = self._buffer[:size]


@dataclass(frozen=True)
class _Saved:
    folder: Path
    segments: list[str]
    examples: int
    vectors: dict[str, int]


class Index:
    """Per modality, the table has each example's content (`text:key`) and its row of the vectors (`text:row`)."""

    def __init__(self, modalities: Sequence[str], held: Path) -> None:
        """`held` is a folder for the pictures that came without a file."""
        self.held = held
        self._folders = [held]
        fields = [
            (f"{one}:{part}", kind) for one in modalities for part, kind in (("key", pa.string()), ("row", pa.int64()))
        ]
        self.table = pa.schema([*SCHEMA, *fields]).empty_table()
        self._vectors = {modality: _Matrix(np.empty((0, 0), np.float32)) for modality in modalities}
        self._saved: _Saved | None = None

    def add(self, columns: dict[str, list[Any]], encode: Callable[[str, list[int]], Vectors]) -> None:
        """`encode(modality, places)` is asked only for content that is new. If it fails, nothing is added."""
        additions = {}
        for modality, matrix in self._vectors.items():
            keys = columns[f"{modality}:key"]
            known = self.table.select([f"{modality}:key", f"{modality}:row"])
            known = known.filter(pc.is_in(known[0], pa.array(keys, pa.string())))
            rows = dict(zip(known[0].to_pylist(), known[1].to_pylist(), strict=True))
            new = {key: place for place, key in enumerate(keys) if key not in rows}
            rows |= {key: len(matrix.rows) + number for number, key in enumerate(new)}
            columns[f"{modality}:row"] = [rows[key] for key in keys]
            if new:
                additions[modality] = encode(modality, list(new.values()))
        self.table = pa.concat_tables([self.table, pa.table(columns, self.table.schema)]).combine_chunks()
        for modality, vectors in additions.items():
            self._vectors[modality].append(vectors)
        for name in ("_order", "_places", "pool", "spaces", "group_numbers", "_thumbnails"):
            self.__dict__.pop(name, None)

    @cached_property
    def _order(self) -> Indices:
        """Selection sees the examples in the order of their ids, as the workflow does."""
        return pc.sort_indices(self.table, [("sort_key", "ascending"), ("id", "ascending")]).to_numpy().astype(np.int64)

    @cached_property
    def _places(self) -> Indices:
        return np.argsort(self._order)

    def rows(self, places: Indices) -> pa.Table:
        return self.table.take(self._order[places])

    @cached_property
    def group_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.table["group"].take(self._order).unique().to_pylist())}

    @cached_property
    def pool(self) -> Pool:
        """Without queries."""
        answers = pc.list_element(self.table["answers"], 0)
        images, groups, classes = (
            numbered(one.take(self._order)) for one in (self.table["image_key"], self.table["group"], answers)
        )
        return Pool(images, [], [], groups=groups if any(self.group_numbers) else None, classes=classes)

    @cached_property
    def spaces(self) -> dict[str, Space]:
        """Without queries."""
        return {
            modality: Space(
                matrix.rows, self.table[f"{modality}:row"].to_numpy()[self._order], matrix.rows, np.empty(0, np.int64)
            )
            for modality, matrix in self._vectors.items()
        }

    def pictures(self, rows: pa.Table) -> list[tuple[Picture, ...]]:
        return [tuple(map(self._located, pictures)) for pictures in Examples.pictures(rows)]

    def _located(self, picture: Picture) -> Picture:
        files = (folder / picture.path for folder in self._folders)  # an absolute path stays as it is
        return picture._replace(path=next((str(file) for file in files if file.exists()), picture.path))

    @cached_property
    def _thumbnails(self) -> tuple[Any, Any, Indices]:
        """Of all pictures: their pixels, their quarters, and the row of each."""
        lists = self.table["thumbnails"].combine_chunks()
        flat = lists.flatten()
        pixels = np.frombuffer(flat.buffers()[1], np.uint8, 144 * len(flat), 144 * flat.offset).reshape(-1, 144)
        return pixels, quarters(pixels), pc.list_parent_indices(lists).to_numpy()

    def showing(self, pictures: tuple[Picture, ...], smalls: Sequence[bytes]) -> Indices:
        """The examples that show one of the pictures, or a copy of it. `smalls` are the pictures' thumbnails."""
        pixels, greys, owners = self._thumbnails
        near = []
        for small in (np.frombuffer(one, np.uint8) for one in smalls):
            places = may_be_copies(quarters(small), greys)
            near += owners[places[are_alike(pixels[places], small)]].tolist()
        if not near:
            return np.empty(0, np.int64)

        rows = np.unique(near)
        table = self.table.take(rows)
        shown = self.pictures(table)
        pairs = zip([*shown, pictures], [*table["thumbnails"].to_pylist(), smalls], strict=True)
        thumbnails = {one.key: small.hex() for own, each in pairs for one, small in zip(own, each, strict=True)}
        [keys], _ = overlapping(shown, [pictures], thumbnails)
        is_own = np.isin(table["image_key"].to_numpy(), [joint_key(pictures), *keys])
        return np.sort(self._places[rows[is_own]])

    def save(self, folder: Path, settings: dict[str, Any]) -> None:
        on_disk = read_json(folder / _MANIFEST).get("segments") if (folder / _MANIFEST).exists() else None
        if on_disk is None and folder.exists() and any(folder.iterdir()) and not any(folder.glob("segment-*")):
            raise InputError(f"{folder} holds other files; name a new folder, or one with a saved selector")
        earlier = self._saved
        if earlier and earlier.folder == folder and on_disk not in (None, earlier.segments):
            raise InputError(f"{folder} was changed by another selector since this one read it; save to another folder")
        if earlier is None or earlier.folder != folder or on_disk is None:
            earlier = _Saved(folder, [], 0, dict.fromkeys(self._vectors, 0))

        segments = list(earlier.segments)
        if len(self.table) > earlier.examples:
            segments.append(f"segment-{uuid.uuid4().hex[:12]}")
            self._write_segment(folder, segments[-1], earlier)
        write_record(folder / _MANIFEST, {"format": FORMAT, "settings": settings, "segments": segments})
        for replaced in set(on_disk or ()) - set(segments):
            for file in folder.glob(f"{Path(replaced).name}.*"):
                file.unlink()
        self._remember(folder, segments)

    def _write_segment(self, folder: Path, name: str, earlier: _Saved) -> None:
        rows = self.table.slice(earlier.examples)
        for path in set(Examples.paths(rows).flatten().to_pylist()):
            if not Path(path).is_absolute() and not (folder / _PICTURES / path).exists():
                with atomic(folder / _PICTURES / path, sync=False) as partial:
                    shutil.copyfile(self._located(Picture("", path, 0, 0)).path, partial)
        with atomic(folder / f"{name}.parquet") as partial:
            pq.write_table(rows, partial, **PARQUET_OPTIONS)
        for modality, matrix in self._vectors.items():
            with atomic(folder / f"{name}.{modality}.npy") as partial, partial.open("wb") as file:
                np.save(file, matrix.rows[earlier.vectors[modality] :])

    def _remember(self, folder: Path, segments: list[str]) -> None:
        self._folders = list(dict.fromkeys([folder / _PICTURES, *self._folders]))
        vectors = {modality: len(matrix.rows) for modality, matrix in self._vectors.items()}
        self._saved = _Saved(folder, segments, len(self.table), vectors)

    def load(self, folder: Path, segments: list[str]) -> None:
        try:
            tables = [pq.read_table(folder / f"{name}.parquet", page_checksum_verification=True) for name in segments]
            tables = [table.cast(self.table.schema) for table in tables]
            self.table = pa.concat_tables([self.table, *tables]).combine_chunks()
            for modality in self._vectors if segments else ():
                parts = [np.asarray(np.load(folder / f"{name}.{modality}.npy", mmap_mode="r")) for name in segments]
                self._vectors[modality] = _Matrix(parts[0] if len(parts) == 1 else np.concatenate(parts))
        except (OSError, ValueError, EOFError, pa.ArrowException) as error:
            raise InputError(f"{folder} is damaged ({error}); index the examples again") from None
        self._remember(folder, segments)


def read_manifest(folder: Path) -> tuple[dict[str, Any], list[str]]:
    """The selector's settings, and the segments."""
    manifest = read_json(folder / _MANIFEST)
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{folder / _MANIFEST} is not a selector that this version of mmices can read")
    return manifest["settings"], manifest["segments"]
