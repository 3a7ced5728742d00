"""A picture as a data URL, in a form from which any server reads the pixels that we see."""

import base64
import io
from functools import lru_cache
from pathlib import Path

from PIL import Image

from mmices.files import stamp
from mmices.picture import HeldPicture, Picture


def data_url(picture: Picture, max_pixels: int | None) -> str:
    """The picture as it came if that will do; else its pixels as PNG."""
    area = picture.width * picture.height
    scale = min(1, (max_pixels or area) / area) ** 0.5
    is_held = isinstance(picture, HeldPicture)  # which no cache may keep in memory
    if scale == 1:
        if given := getattr(picture, "data_url", ""):
            return given
        if kind := _plain_format(picture.path) if is_held else _checked_format(picture, stamp(picture.path)):
            return _url(kind, Path(picture.path).read_bytes())
    return (_png_url if is_held else _remembered_png_url)(picture, scale)


def _url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _plain_format(path: str) -> str | None:
    """A file with EXIF data is not plain: it may be rotated, and may say where it was taken."""
    if not path:
        return None
    with Image.open(path) as image:
        is_plain = image.mode in ("RGB", "L") and not image.has_transparency_data and not image.getexif()
        return str(image.format).lower() if is_plain and image.format in ("JPEG", "PNG") else None


@lru_cache(maxsize=1 << 17)
def _checked_format(picture: Picture, file_stamp: str) -> str | None:
    picture.open()  # fails if the file no longer shows what the picture's key names
    return _plain_format(picture.path)


def _png_url(picture: Picture, scale: float) -> str:
    image = picture.open()
    if scale < 1:
        image = image.resize((max(1, int(image.width * scale)), max(1, int(image.height * scale))))
    image.info.clear()
    stream = io.BytesIO()
    image.save(stream, "png", compress_level=3)
    return _url("png", stream.getvalue())


_remembered_png_url = lru_cache(maxsize=256)(_png_url)
