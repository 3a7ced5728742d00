"""The distinct texts that a modality compares, in the order of their feature matrix."""

import numpy as np
from numpy.typing import NDArray

from mmices.datasets.examples import Examples
from mmices.features.modalities import text_of


def texts_and_rows(examples: Examples, modality: str) -> tuple[list[str], NDArray[np.int64]]:
    """And each example's row among them, the support set's first. `cross` leaves out the queries."""
    if modality == "text":
        return examples.distinct("text_row")["text"].to_pylist(), examples.table["text_row"].to_numpy().astype(np.int64)
    count = examples.support_size if modality == "cross" else len(examples.table)
    pairs = zip(examples.table["question"][:count].to_pylist(), examples.shown_answers[:count].to_pylist(), strict=True)
    numbers: dict[str, int] = {}
    rows = [numbers.setdefault(text_of(modality, examples.task, *pair), len(numbers)) for pair in pairs]
    return list(numbers), np.array(rows, np.int64)
