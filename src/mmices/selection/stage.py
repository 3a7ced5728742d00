"""The selection stage: a matrix [queries, shots] of support rows, best first."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from mmices.config.schema import Method
from mmices.datasets.examples import Examples
from mmices.files import atomic
from mmices.selection.custom import by_function, from_file, load_selector
from mmices.selection.methods import Problem, choose, require_enough
from mmices.selection.pool import Pool, Space


@lru_cache(maxsize=1)
def _opened(path: Path, one_per_image: bool) -> tuple[Examples, Pool]:
    """A job makes many selections from one table."""
    examples = Examples(path)
    images = examples.support["image_row"].to_numpy().astype(np.int64)
    return examples, Pool(images, examples.queries["id"].to_pylist(), examples.own_image(), one_per_image)


def _space(examples: Examples, kind: str, features: Path, draft: Path | None) -> Space:
    vectors = np.asarray(np.load(features, mmap_mode="r"))
    rows, query_rows = np.split(examples.table[f"{kind}_row"].to_numpy().astype(np.int64), [examples.support_size])
    if kind == "text" and draft is not None:
        return Space(vectors, rows, np.load(draft), np.arange(examples.query_count))
    return Space(vectors[: rows.max() + 1], rows, vectors, query_rows)


def check_selection(examples: Path, method: Method, shots: int, one_per_image: bool) -> None:
    """Whatever can be refused before the features exist."""
    data, pool = _opened(examples, one_per_image)
    require_enough(pool, shots)
    if method.function:
        load_selector(method.function)
    elif method.file:
        from_file(method.file, pool, shots, data)


def select_demonstrations(
    examples: Path,
    method: Method,
    shots: int,
    k: int | None,
    seed: int | None,
    one_per_image: bool,
    features: dict[str, Path],
    draft: Path | None,
    output: Path,
) -> None:
    data, pool = _opened(examples, one_per_image)
    spaces = {kind: _space(data, kind, path, draft) for kind, path in features.items()}
    problem = Problem(pool, shots, spaces, k or shots, seed or 0, method.weight)
    if method.base:
        chosen = choose(method.base, problem)
    elif method.file:
        chosen = from_file(method.file, problem.pool, shots, data)
    else:
        chosen = by_function(str(method.function), problem, data)
    with atomic(output) as partial, partial.open("wb") as file:
        np.save(file, chosen.astype(np.int32))
