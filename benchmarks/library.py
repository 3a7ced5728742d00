"""`mmices.Selector` on 100,000 examples. The vectors are synthetic, and the encoders are left out."""

from argparse import Namespace
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np

import mmices
from benchmarks import synthetic
from benchmarks.measuring import figure, seconds
from benchmarks.selection import clustered

EXAMPLES = 100_000


def _indexed(method: str, rng: np.random.Generator) -> None:
    """Without reading 100,000 files. The thumbnails are those of smooth pictures of differing brightness."""
    selector = mmices.Selector([], method)
    names = list(map(str, range(EXAMPLES)))
    greys = rng.normal(115, 30, (EXAMPLES, 1)) + rng.normal(0, 35, (EXAMPLES, 4)).repeat(36, 1)
    columns: dict[str, list[Any]] = {
        **dict.fromkeys(("id", "image_key", "question", "image:key", "text:key"), names),
        "sort_key": [name.zfill(32) for name in names],
        "pictures": [[(name, f"/photos/{name}.jpg", 640, 480, False)] for name in names],
        "thumbnails": [[row.tobytes()] for row in greys.clip(0, 255).astype(np.uint8)],
        "answers": [["yes"]] * EXAMPLES,
        "choices": [[]] * EXAMPLES,
        "group": [""] * EXAMPLES,
        "given": [f'{{"image": "/photos/{name}.jpg", "question": "{name}", "answers": "yes"}}' for name in names],
    }
    selector._index.add(columns, lambda modality, places: clustered(rng, len(places)))
    selector.save(method)


def _measure(method: str, rng: np.random.Generator, queries: list[str]) -> None:
    _indexed(method, rng)
    figure(f"{method}: seconds to load (target 1)", seconds(lambda: mmices.Selector.load(method)))
    selector = mmices.Selector.load(method)
    figure(f"{method}: seconds for the first selection", seconds(lambda: selector.select(queries[0], "Why?")))

    vectors = np.load(next(Path(method).glob("*.image.npy")))
    [query] = clustered(rng, 1)
    pairs = [
        (seconds(lambda: vectors @ query), seconds(lambda one=one: selector.select(one, "Why?"))) for one in queries
    ]
    scan, ours = map(median, zip(*pairs, strict=True))
    figure(f"{method}: milliseconds for a selection", 1000 * ours)
    figure(f"{method}: times one bare scan (target 1.5)", ours / scan)
    for number, which in enumerate(("first", "next")):
        row = {"image": queries[number], "question": "How?", "answers": "no"}
        time = seconds(lambda row=row: (selector.add([row]), selector.save(method)))
        figure(f"{method}: seconds to add the {which} row and save", time)


def run(options: Namespace) -> None:
    rng = np.random.default_rng(0)
    queries = [one.images[0].path for one in synthetic.examples(41, 41)]
    ready = clustered(rng, 64)
    with mock.patch.object(mmices.Selector, "_encode", lambda *given: ready[rng.integers(64, size=len(given[2]))]):
        for method in ("rices", "mmices"):
            _measure(method, rng, queries)
