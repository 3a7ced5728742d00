"""The features stage: a matrix with one row per distinct image or text, each encoded once per encoder."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import Tensor

from mmices.datasets.examples import Examples
from mmices.download.weights import Weights, read_weights
from mmices.features.encoders import encode_cross, encode_images, encode_texts, joint_vector
from mmices.features.own_vectors import read_vectors
from mmices.features.texts import texts_and_rows
from mmices.files import CACHE, atomic, digest, read_record
from mmices.source import PLUMBING, code_of
from mmices.tensor_cache import TensorCache

Item = TypeVar("Item")


def extract_features(modality: str, examples: Path, encoder: Path, features: Path) -> None:
    data = Examples(examples)
    weights = read_weights(encoder)
    if weights.holds_vectors:
        with atomic(features) as partial, partial.open("wb") as file:
            np.save(file, read_vectors(weights.path, data))
        return
    if modality != "image":
        _write_text_features(texts_and_rows(data, modality)[0], weights, features, is_cross=modality == "cross")
        return
    shown = data.pictures(data.distinct("image_row"))
    cache = _cache("image", weights)
    _complete(cache, {picture.key: picture for pictures in shown for picture in pictures}, encode_images, weights)
    _write_matrix(cache, [[picture.key for picture in pictures] for pictures in shown], features)


def extract_draft_features(drafts: Path, encoder: Path, features: Path) -> None:
    """One row per query, of the text with the answer that a model drafted for it."""
    _write_text_features(read_record(drafts, list[str]), read_weights(encoder), features)


def _write_text_features(texts: list[str], weights: Weights, features: Path, is_cross: bool = False) -> None:
    cache = _cache("cross" if is_cross else "text", weights)
    encode = encode_cross if is_cross else encode_texts
    _complete(cache, {digest(text): text for text in sorted(texts, key=len)}, encode, weights)
    _write_matrix(cache, [[digest(text)] for text in texts], features)


def _cache(modality: str, weights: Weights) -> TensorCache:
    code = code_of(["features/encoders.py"], without=[*PLUMBING, "devices.py", "images.py"])  # pixels are in the keys
    return TensorCache(CACHE / "features" / digest(modality, weights.digest, code.digest))


def _write_matrix(cache: TensorCache, rows: list[list[str]], features: Path) -> None:
    """Row by row, so that the matrix is never in memory. A row is made of the vectors under some keys."""
    with atomic(features) as partial, partial.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(rows), len(cache[rows[0][0]]))}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(joint_vector([cache[key] for key in keys]).numpy().tobytes() for keys in rows)


def _complete(
    cache: TensorCache,
    items: dict[str, Item],
    encode: Callable[[Weights, Sequence[Item]], Iterator[Tensor]],
    weights: Weights,
) -> None:
    if missing := {key: item for key, item in items.items() if key not in cache}:
        cache.fill(zip(missing, encode(weights, list(missing.values())), strict=True))
