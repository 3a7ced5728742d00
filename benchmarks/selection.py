"""Selection at VQAv2's size with features cached, against one matrix product and full sort per batch of 8."""

import sys
from argparse import Namespace

import numpy as np

from benchmarks.measuring import process, ratio, seconds
from mmices.selection.method import Problem
from mmices.selection.methods import METHODS
from mmices.selection.pool import Pool, Space, unit

QUERIES, QUERY_IMAGES, EXAMPLES, IMAGES, WIDTH = 26_280, 5_000, 443_757, 82_783, 768
TARGETS = {"rices": 200, "mmices": 200, "text": 10}


def clustered(rng: np.random.Generator, count: int) -> np.ndarray:
    """Unit vectors around a common direction and 200 topics, as real features lie; that makes near ties likelier."""
    topics = np.random.default_rng(0).standard_normal((201, WIDTH), np.float32)
    return unit(
        rng.standard_normal((count, WIDTH), np.float32) + topics[rng.integers(200, size=count)] + 1.5 * topics[200]
    )


def rows(rng: np.random.Generator, count: int, distinct: int) -> np.ndarray:
    """Each vector at least once, and some much more often."""
    return rng.permutation(np.r_[np.arange(distinct), (distinct * rng.random(count - distinct) ** 2).astype(int)])


def problem() -> Problem:
    spaces = {
        kind: Space(*(np.asarray(np.load(f"{kind}{part}.npy", mmap_mode="r")) for part in range(4)))
        for kind in ("image", "text")
    }
    return Problem(
        Pool(spaces["image"].rows, list(map(str, range(QUERIES))), [np.empty(0, np.int64)] * QUERIES), 32, spaces, 200
    )


def run(options: Namespace) -> None:
    import torch

    rng = np.random.default_rng(1)
    for kind, (support, queries) in {"image": (IMAGES, QUERY_IMAGES), "text": (EXAMPLES // 3, QUERIES // 3)}.items():
        parts = (
            clustered(rng, support),
            rows(rng, EXAMPLES, support),
            clustered(rng, queries),
            rows(rng, QUERIES, queries),
        )
        for number, part in enumerate(parts):
            np.save(f"{kind}{number}.npy", part)
    task = problem()
    support, queries = (
        {kind: torch.from_numpy(getattr(space, vectors)[getattr(space, index)]) for kind, space in task.spaces.items()}
        for vectors, index in (("vectors", "rows"), ("query_vectors", "query_rows"))
    )

    def authors(method: str) -> None:
        for start in range(0, 64, 8):
            kind = "text" if method == "text" else "image"
            order = (queries[kind][start : start + 8] @ support[kind].T).argsort(dim=-1, descending=True)
            if method == "mmices":
                (support["text"][order[:, :200]] @ queries["text"][start : start + 8, :, None]).squeeze(2).argsort(
                    dim=-1, descending=True
                )

    for method, target in TARGETS.items():
        ours = seconds(lambda method=method: METHODS[method].choose(task), 1 if method == "text" else 2)
        code = f"from benchmarks.selection import *; METHODS['{method}'].choose(problem())"
        memory = process(sys.executable, "-c", code)[1]
        baseline = seconds(lambda method=method: authors(method)) * QUERIES / 64
        ratio(method, ours, baseline, target, f"[{memory:.1f} GB; the baseline ran 64 queries and is scaled]")
