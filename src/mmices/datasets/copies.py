"""Finding the support images that are a query's picture saved again or resized.

Tiny thumbnails find the candidates, and the pictures themselves decide: the error of a copy is small or spread
over all of it, while a changed digit is a strong difference in one place.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mmices.picture import Picture

_THUMBNAIL = (12, 12)
_THUMBNAIL_LEVELS = 16  # of grey, by which a pixel of a copy's thumbnail may differ
_MISSES = 4  # candidates that fail before the search for a query ends
_QUERIES_AT_ONCE = 256

# In levels of 255, between the two pictures at half the size of the smaller.
_MEAN_ERROR = 10
_ALWAYS_NOISE = 28
_PEAK_OVER_NOISE = 8
_NEVER_NOISE = 110


def thumbnail(image: Image.Image) -> str:
    return image.resize(_THUMBNAIL, Image.Resampling.BILINEAR, reducing_gap=4).convert("L").tobytes().hex()


def find_copies(
    queries: Sequence[Picture], support: Sequence[Picture], thumbnails: Mapping[str, str]
) -> dict[str, list[str]]:
    """Per query image, the keys of the support images that show the same in other pixels."""
    ours = _matrix(queries, thumbnails)
    theirs = _matrix(support, thumbnails)
    squares = np.square(theirs).sum(axis=1)
    candidates = []
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        block = ours[start : start + _QUERIES_AT_ONCE]
        distances = squares - 2 * block @ theirs.T + np.square(block).sum(axis=1, keepdims=True)
        for vector, row in zip(block, distances, strict=True):
            near = np.flatnonzero(row <= _THUMBNAIL_LEVELS**2 * len(vector) / 4)
            near = near[are_alike(theirs[near], vector)]
            candidates.append(near[np.argsort(row[near], kind="stable")])

    def confirmed(query: Picture, near: NDArray[np.intp]) -> list[str]:
        keys: list[str] = []
        others = (support[row] for row in near if support[row].key != query.key)
        image = None
        for tried, other in enumerate(others):
            if tried - len(keys) >= _MISSES:
                break
            image = image or query.open()
            if is_copy(image, other.open()):
                keys.append(other.key)
        return keys

    with ThreadPoolExecutor(8) as pool:
        return dict(zip((query.key for query in queries), pool.map(confirmed, queries, candidates), strict=True))


def are_alike(thumbnails: NDArray[Any], other: NDArray[Any]) -> NDArray[np.bool_]:
    """[pictures, pixels] and [pixels] to [pictures]."""
    return np.abs(thumbnails.astype(np.int16) - other.astype(np.int16)).max(axis=1, initial=0) <= _THUMBNAIL_LEVELS


def quarters(thumbnails: NDArray[np.uint8]) -> NDArray[np.int16]:
    """[4, pictures]: the mean grey of each quarter, by which most pictures are quickly ruled out."""
    width, height = _THUMBNAIL
    blocks = thumbnails.reshape(-1, 2, height // 2, 2, width // 2)
    return np.ascontiguousarray(blocks.mean(axis=(2, 4)).reshape(-1, 4).T.round(), np.int16)


def may_be_copies(ours: NDArray[np.int16], theirs: NDArray[np.int16]) -> NDArray[np.intp]:
    """Quarters [4, 1] and [4, pictures] to the places of those that may match."""
    return np.flatnonzero((np.abs(theirs - ours) <= _THUMBNAIL_LEVELS + 1).all(axis=0))


def _matrix(pictures: Sequence[Picture], thumbnails: Mapping[str, str]) -> NDArray[np.float32]:
    """[pictures, pixels]. Sums of these whole numbers are exact in float32, so no machine rounds them otherwise."""
    pixels = np.frombuffer(bytes.fromhex("".join(thumbnails[picture.key] for picture in pictures)), np.uint8)
    return pixels.reshape(len(pictures), -1).astype(np.float32) - 128


def is_copy(first: Image.Image, second: Image.Image) -> bool:
    size = (min(first.width, second.width), min(first.height, second.height))
    # JPEG keeps colour far more coarsely than brightness.
    brightness = _difference(first, second, size, shrink=2)[..., 0]
    colour = _difference(first, second, size, shrink=8)[..., 1:]
    return all(_is_noise(error) for error in (brightness, colour))


def _difference(first: Image.Image, second: Image.Image, size: tuple[int, int], shrink: int) -> NDArray[np.int16]:
    width, height = (max(1, side // shrink) for side in size)
    one, other = (
        np.asarray(image.resize((width, height), Image.Resampling.BILINEAR).convert("YCbCr"), np.int16)
        for image in (first, second)
    )
    return np.abs(one - other)


def _is_noise(error: NDArray[np.int16]) -> bool:
    usual = float(np.percentile(error, 90))
    allowed = min(_NEVER_NOISE, max(_ALWAYS_NOISE, _PEAK_OVER_NOISE * usual))
    return bool(error.mean() <= _MEAN_ERROR and error.max() <= allowed)
