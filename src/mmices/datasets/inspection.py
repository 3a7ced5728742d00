"""Decoding every image once, to find the broken ones and to name the others by content."""

import json
import os
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from mmices.errors import InputError, listing
from mmices.files import CACHE, RESULTS, stamp, write_text
from mmices.picture import Picture, identify
from mmices.source import code_of

_BATCH = 5_000


def inspect_images(places: Mapping[str, str], as_stored: bool) -> dict[str, Picture]:
    """The picture at each path; `places` says where a path was read. Unchanged files are remembered."""
    index = CACHE / "pictures" / code_of(["picture.py"]).digest
    known = {}
    for part in index.glob("*.json"):
        try:
            known.update(json.loads(part.read_bytes()))
        except ValueError:  # damaged, so its images are decoded again
            part.unlink(missing_ok=True)
    names = {path: f"{as_stored}:{stamp(path)}:{path}" for path in places}
    unknown = [path for path, name in names.items() if name not in known]
    broken = []

    def attempt(path: str) -> Picture | InputError:
        try:
            return identify(path, as_stored)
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
                    found[names[path]] = (outcome.key, outcome.width, outcome.height)
                bar.update()
            if found:
                write_text(index / f"{uuid.uuid4().hex}.json", json.dumps(found))
            known.update(found)
    if broken:
        complete = RESULTS / "broken-images.txt"
        write_text(complete, "\n".join(broken) + "\n")
        where = f" (all are listed in {complete})" if len(broken) > 20 else ""
        raise InputError(f"{len(broken):,} of {len(places):,} images cannot be read{where}:{listing(broken)}")
    return {
        path: Picture(known[name][0], path, known[name][1], known[name][2], as_stored) for path, name in names.items()
    }
