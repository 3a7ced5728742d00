"""`mmices.select` on feature matrices, and the two functions that make them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmices.cells import Order
from mmices.config.loading import load_config
from mmices.datasets.examples import same_images
from mmices.download.weights import resolve
from mmices.errors import InputError, suggestion
from mmices.options.methods import MethodOptions
from mmices.picture import identify
from mmices.prompts.order import arrangement
from mmices.selection.method import Problem
from mmices.selection.methods import METHODS
from mmices.selection.pool import Indices, Pool, Space, Vectors


def embed_images(paths: Sequence[str | Path], encoder: str | None = None) -> NDArray[np.float32]:
    """Unit vectors [len(paths), width] from an open_clip or transformers model; by default the paper's ViT-L/14."""
    from mmices.features.encoders import encode_images

    pictures = {path: identify(str(path)) for path in dict.fromkeys(paths)}
    distinct = {picture.key: picture for picture in pictures.values()}
    weights = resolve(encoder or str(load_config().encoders.image), "clip")
    vectors = dict(zip(distinct, encode_images(weights, list(distinct.values())), strict=True))
    return np.stack([vectors[pictures[path].key].numpy() for path in paths])


def embed_texts(texts: Sequence[str], encoder: str | None = None) -> NDArray[np.float32]:
    """Unit vectors [len(texts), width] from a sentence-transformers model; by default the paper's sentence-t5-base."""
    from mmices.features.encoders import encode_texts

    distinct = sorted(dict.fromkeys(texts), key=len)
    weights = resolve(encoder or str(load_config().encoders.text), "folder")
    vectors = dict(zip(distinct, encode_texts(weights, distinct), strict=True))
    return np.stack([vectors[text].numpy() for text in texts])


def select(
    method: str,
    shots: int,
    *,
    images: tuple[ArrayLike, ArrayLike],
    texts: tuple[ArrayLike, ArrayLike] | None = None,
    k: int = 200,
    order: Order | None = None,
    one_per_image: bool = False,
    weight: float = 0.5,
    seed: int = 0,
) -> NDArray[np.int64]:
    """Support rows [queries, shots], in the order in which a prompt should show them.

    `images` and `texts` are each a pair of feature matrices: (support, queries). A support example whose image
    features equal a query's counts as that query's own image, and is never chosen for it.
    """
    if method not in METHODS:
        raise InputError(f"unknown method '{method}'; {suggestion(method, METHODS)}")
    MethodOptions(base=method, order=order, weight=weight)  # checks the two options
    record = METHODS[method]
    if not {"image", "text"} >= set(record.features):
        raise InputError(f"'{method}' needs the rows themselves; use mmices.Selector")
    if "text" in record.features and texts is None:
        raise InputError(f"'{method}' needs texts=(support, queries)")
    if shots < 1 or (record.uses_k and k < shots):
        raise InputError(f"shots ({shots}) must be at least 1 and at most k ({k})")
    spaces = {kind: _space(kind, *pair) for kind, pair in (("image", images), ("text", texts)) if pair is not None}
    if len({(len(space.rows), len(space.query_rows)) for space in spaces.values()}) > 1:
        raise InputError("images and texts must have the same number of rows on each side")
    image = spaces["image"]
    names = [str(query) for query in range(len(image.query_rows))]
    pool = Pool(image.rows, names, same_images([image.rows.tolist()], [image.query_rows.tolist()]), one_per_image)
    ranked = record.choose(Problem(pool, shots, spaces, k, seed, weight))
    ranks = [arrangement(order or record.order, shots, seed, name) for name in names]
    return np.take_along_axis(ranked, np.array(ranks), 1)


def _space(kind: str, support: ArrayLike, queries: ArrayLike) -> Space:
    sides = [np.asarray(side) for side in (support, queries)]
    if any(side.ndim != 2 or not side.size for side in sides) or sides[0].shape[1] != sides[1].shape[1]:
        raise InputError(
            f"{kind}s: expected two matrices of equal width, not shapes {sides[0].shape} and {sides[1].shape}"
        )
    dtype = np.result_type(*sides, np.float32)
    numbers: dict[bytes, int] = {}
    rows: list[Indices] = [
        np.array([numbers.setdefault(vector.astype(dtype).tobytes(), len(numbers)) for vector in side])
        for side in sides
    ]
    vectors: Vectors = np.frombuffer(b"".join(numbers), dtype).reshape(len(numbers), -1)
    if not np.all(np.isfinite(vectors)) or not np.all(vectors.any(axis=1)):
        raise InputError(f"{kind}s: every vector must be finite and not all zero")
    return Space(vectors[: rows[0].max() + 1], rows[0], vectors, rows[1])
