"""Reading pictures, and naming them by what they show."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from mmices.errors import InputError

MAX_PIXELS = 120_000_000
Image.MAX_IMAGE_PIXELS = None  # replaced by our own limit, whose message names the file


class Picture(NamedTuple):
    """An image by content. `key` digests its pixels, so copies and renamed files are one picture."""

    key: str
    path: str
    width: int
    height: int
    as_stored: bool = False

    def open(self) -> Image.Image:
        if self.key == BLANK.key:
            return Image.new("RGB", (self.width, self.height), "white")
        image = read_image(self.path, self.as_stored)
        if _key(image) != self.key:
            raise InputError(f"{self.path} changed after it was indexed; run the workflow again")
        return image


BLANK = Picture("blank", "", 450, 350)


def read_image(path: str, as_stored: bool = False) -> Image.Image:
    """The picture in RGB as a viewer shows it, or with `as_stored` as the paper's code reads it: never rotated."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width} x {image.height} pixels is over the limit of {MAX_PIXELS:,}")
            return image.convert("RGB") if as_stored else _as_seen(image)
    except (OSError, ValueError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or str(error).removesuffix(f" {path!r}")
        raise InputError(f"{Path(path)}: {reason}") from None


def _as_seen(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F" and image.getextrema()[1] <= 1:  # type: ignore[operator]
        image = Image.fromarray((np.asarray(image).clip(0) * 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _key(image: Image.Image) -> str:
    pixels = hashlib.sha256(repr(image.size).encode())
    pixels.update(image.tobytes())
    return pixels.hexdigest()[:32]


def identify(path: str, as_stored: bool = False) -> Picture:
    image = read_image(path, as_stored)
    return Picture(_key(image), path, image.width, image.height, as_stored)
