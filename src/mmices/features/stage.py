"""The features stage: a matrix with one row per distinct image or text, each encoded once per encoder."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from torch import Tensor

from mmices.datasets.examples import Examples
from mmices.download.weights import Weights, read_weights
from mmices.features.encoders import encode_images, encode_texts
from mmices.files import CACHE, atomic, digest
from mmices.results import read_result
from mmices.tasks import cut
from mmices.tensor_cache import TensorCache
from mmices.versions import code_version

Item = TypeVar("Item")


def extract_features(
    kind: Literal["image", "text"], examples: Path, draft: Path | None, encoder: Path, output: Path
) -> None:
    """With `draft`, the rows are the captions that a model drafted for the queries."""
    data, weights = Examples(examples), read_weights(encoder)
    cache = TensorCache(CACHE / "features" / digest(kind, weights.digest, code_version("encoders")))
    if kind == "image":
        pictures = data.pictures(data.distinct("image_row"))
        keys = [picture.key for picture in pictures]
        _complete(cache, dict(zip(keys, pictures, strict=True)), encode_images, weights)
    else:
        if draft is None:
            texts = data.distinct("text_row")["text"].to_pylist()
        else:
            texts = [cut(text, data.task) for text in read_result(draft, ["generation"])[0][0].to_pylist()]
        keys = [digest(text) for text in texts]
        by_length = sorted(zip(keys, texts, strict=True), key=lambda entry: len(entry[1]))
        _complete(cache, dict(by_length), encode_texts, weights)
    with atomic(output) as partial, partial.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(keys), len(cache[keys[0]]))}
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(cache[key].numpy().tobytes() for key in keys)


def _complete(
    cache: TensorCache,
    items: dict[str, Item],
    encode: Callable[[Weights, Sequence[Item]], Iterator[Tensor]],
    weights: Weights,
) -> None:
    if missing := {key: item for key, item in items.items() if key not in cache}:
        cache.fill(zip(missing, encode(weights, list(missing.values())), strict=True))
