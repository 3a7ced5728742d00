"""From an image file to RGB pixels, and from those to a key."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from mmices.errors import InputError

MAX_PIXELS = 120_000_000
_FEWEST_GREYS = 32
Image.MAX_IMAGE_PIXELS = None  # replaced by our own limit, whose message names the file


def read_image(path: str, as_stored: bool = False) -> Image.Image:
    """The picture in RGB as a viewer shows it, or with `as_stored` as the paper's code reads it: never rotated."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width} x {image.height} pixels is over the limit of {MAX_PIXELS:,}")
            return image.convert("RGB") if as_stored else as_seen(image)
    except (OSError, ValueError, SyntaxError) as error:
        reason = getattr(error, "strerror", None) or str(error).removesuffix(f" {path!r}")
        raise InputError(f"{Path(path)}: {reason}") from None


def as_seen(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):  # grey of more than 8 bits, which `convert` would clip
        image = Image.fromarray(_visible_grey(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _visible_grey(values: NDArray[Any]) -> NDArray[np.uint8]:
    """On its format's usual scale, unless that would clip it or show next to nothing; then on its own."""
    is_whole = values.dtype.kind != "f"
    finite = values[np.isfinite(values)]
    if not finite.size:
        raise ValueError("no pixel is a number")
    least = float(finite.min())
    most = float(finite.max())
    grey = np.nan_to_num(values.astype(np.float64), nan=least, neginf=least, posinf=most)
    usual = np.floor(grey / 256) if is_whole else np.round(grey * 255) if most <= 1 else np.floor(grey)
    fits = least >= 0 and usual.max() <= 255
    if least == most or (fits and np.ptp(usual) >= _FEWEST_GREYS):
        return usual.clip(0, 255).astype(np.uint8)
    return np.round((grey - least) / (most - least) * 255).astype(np.uint8)


def pixel_key(image: Image.Image) -> str:
    pixels = hashlib.sha256(repr(image.size).encode())
    pixels.update(image.tobytes())
    return pixels.hexdigest()[:32]
