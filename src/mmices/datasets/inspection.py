"""Decoding every image once, to find the broken ones and to name the others by content."""

import json
import os
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mmices.datasets.copies import thumbnail
from mmices.errors import InputError, listing
from mmices.files import CACHE, RESULTS, stamp, write_text
from mmices.images import pixel_key, read_image
from mmices.picture import Picture
from mmices.source import code_of

_BATCH = 5_000


def inspect_image(path: str, as_stored: bool = False) -> tuple[str, int, int, str]:
    """Its key, width, height and thumbnail."""
    image = read_image(path, as_stored)
    return pixel_key(image), image.width, image.height, thumbnail(image)


def _known(index: Path) -> dict[str, Any]:
    known = {}
    for part in index.glob("*.json"):
        try:
            known.update(json.loads(part.read_bytes()))
        except ValueError:  # damaged, so its images are decoded again
            part.unlink(missing_ok=True)
    return known


def inspect_images(places: Mapping[str, str], as_stored: bool) -> tuple[dict[str, Picture], dict[str, str]]:
    """The picture at each path, and each picture's thumbnail. Unchanged files are remembered.

    `places` says where a path was read.
    """
    index = CACHE / "pictures" / code_of(["datasets/inspection.py"]).digest
    known = _known(index)
    names = {path: f"{as_stored}:{stamp(path)}:{path}" for path in places}
    unknown = [path for path, name in names.items() if name not in known]
    broken = []

    def attempt(path: str) -> tuple[str, int, int, str] | InputError:
        try:
            return inspect_image(path, as_stored)
        except InputError as error:
            return error

    with (
        ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as pool,
        tqdm(desc="Checking images", total=len(unknown), disable=len(unknown) < 500) as bar,
    ):
        for start in range(0, len(unknown), _BATCH):
            batch = unknown[start : start + _BATCH]
            found = {}
            for path, outcome in zip(batch, pool.map(attempt, batch), strict=True):
                if isinstance(outcome, InputError):
                    broken.append(f"{outcome} ({places[path]})")
                else:
                    found[names[path]] = outcome
                bar.update()
            if found:
                write_text(index / f"{uuid.uuid4().hex}.json", json.dumps(found))
            known.update(found)
    if broken:
        complete = RESULTS / "broken-images.txt"
        write_text(complete, "\n".join(broken) + "\n")
        where = f" (all are listed in {complete})" if len(broken) > 20 else ""
        raise InputError(f"{len(broken):,} of {len(places):,} images cannot be read{where}:{listing(broken)}")
    pictures = {}
    thumbnails = {}
    for path, name in names.items():
        key, width, height, small = known[name]
        thumbnails[key] = small
        pictures[path] = Picture(key, path, width, height, as_stored)
    return pictures, thumbnails
