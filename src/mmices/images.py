"""From an image file to RGB pixels, and from those to a key."""

import hashlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mmices.errors import InputError

MAX_PIXELS = 120_000_000
Image.MAX_IMAGE_PIXELS = None  # replaced by our own limit, whose message names the file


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


def pixel_key(image: Image.Image) -> str:
    pixels = hashlib.sha256(repr(image.size).encode())
    pixels.update(image.tobytes())
    return pixels.hexdigest()[:32]
