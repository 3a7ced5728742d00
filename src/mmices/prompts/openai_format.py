"""A chat in OpenAI's format, with pictures in a form in which any server sees them as we do."""

import base64
import io
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from mmices.files import stamp
from mmices.picture import HeldPicture, Picture
from mmices.prompts.chat import Turn

_MOST_PNG_PIXELS = 2_100_000  # full HD; as PNG, a phone's photograph has eight times its file's size


def openai_messages(
    turns: list[Turn], max_pixels: int | None = None, detail: str | None = None
) -> list[dict[str, Any]]:
    """In the part of OpenAI's chat format that all servers take."""

    def part(value: str | Picture) -> dict[str, Any]:
        if isinstance(value, str):
            return {"type": "text", "text": value}
        address = {"url": data_url(value, max_pixels), **({"detail": detail} if detail else {})}
        return {"type": "image_url", "image_url": address}

    return [
        {"role": role, "content": [part(one) for one in parts if one] if role == "user" else "".join(map(str, parts))}
        for role, parts in turns
    ]


def data_url(picture: Picture, max_pixels: int | None) -> str:
    """The picture as it came if that will do; else its pixels as PNG or, if they are many, as a fine JPEG."""
    area = picture.width * picture.height
    scale = min(1, (max_pixels or area) / area) ** 0.5
    is_held = isinstance(picture, HeldPicture)  # which no cache may keep in memory
    if scale == 1:
        if given := getattr(picture, "data_url", ""):
            return given
        if kind := _plain_format(picture.path) if is_held else _checked_format(picture, stamp(picture.path)):
            return _url(kind, Path(picture.path).read_bytes())
    return (_encoded_url if is_held else _remembered_url)(picture, scale)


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


def _encoded_url(picture: Picture, scale: float) -> str:
    image = picture.open()
    if scale < 1:
        image = image.resize((max(1, int(image.width * scale)), max(1, int(image.height * scale))))
    image.info.clear()
    stream = io.BytesIO()
    if image.width * image.height > _MOST_PNG_PIXELS:
        image.save(stream, "jpeg", quality=95, subsampling="4:4:4")
        return _url("jpeg", stream.getvalue())
    image.save(stream, "png", compress_level=3)
    return _url("png", stream.getvalue())


_remembered_url = lru_cache(maxsize=256)(_encoded_url)
