"""The selection stage: a matrix [queries, shots] of support rows, best first."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmices.datasets.examples import Examples
from mmices.files import atomic, reading, write_text
from mmices.selection.configured import Selection, method_of
from mmices.selection.custom import by_function, from_file, load_selector
from mmices.selection.method import Problem, require_enough
from mmices.selection.pool import Pool, Space, Vectors


def _pool(examples: Examples, one_per_image: bool) -> Pool:
    images = examples.support["image_row"].to_numpy().astype(np.int64)
    return Pool(images, examples.queries["id"].to_pylist(), examples.own_image(), one_per_image)


def _vectors(features: Path) -> Vectors:
    with reading(features):
        return np.asarray(np.load(features, mmap_mode="r"))


def _space(examples: Examples, modality: str, features: Path, draft_features: Path | None = None) -> Space:
    vectors = _vectors(features)
    all_rows = examples.table[f"{modality}_row"].to_numpy().astype(np.int64)
    support_rows, query_rows = np.split(all_rows, [examples.support_size])
    if draft_features:
        return Space(vectors, support_rows, _vectors(draft_features), np.arange(examples.query_count))
    return Space(vectors[: support_rows.max() + 1], support_rows, vectors, query_rows)


def check_selections(examples: Path, selections: Sequence[Selection], findings: Path) -> None:
    """Whatever can be refused before the features exist."""
    data = Examples(examples)
    pools = {distinct: _pool(data, distinct) for distinct in {selection.one_per_image for selection in selections}}
    lines = []
    for selection in selections:
        pool = pools[selection.one_per_image]
        require_enough(pool, selection.shots)
        if selection.options.function:
            load_selector(selection.options.function)
        elif selection.options.file:
            from_file(selection.options.file, pool, selection.shots, data)
        lines.append(f"{selection.method} can choose {selection.shots} of {data.support_size} support examples\n")
    write_text(findings, "".join(lines))


def select_demonstrations(
    examples: Path,
    selection: Selection,
    chosen: Path,
    image_features: Path | None = None,
    text_features: Path | None = None,
    draft_features: Path | None = None,
) -> None:
    data = Examples(examples)
    options = selection.options
    spaces = {}
    if image_features:
        spaces["image"] = _space(data, "image", image_features)
    if text_features:
        spaces["text"] = _space(data, "text", text_features, draft_features)
    pool = _pool(data, selection.one_per_image)
    problem = Problem(pool, selection.shots, spaces, selection.k, selection.seed, options.weight)
    if options.function:
        rows = by_function(options.function, problem, data)
    elif options.file:
        rows = from_file(options.file, pool, selection.shots, data)
    else:
        rows = method_of(options).choose(problem)
    with atomic(chosen) as partial, partial.open("wb") as file:
        np.save(file, rows.astype(np.int32))
