"""A picture, named by what it shows."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from mmices.errors import InputError
from mmices.files import atomic, digest
from mmices.images import as_seen, pixel_key, read_image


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
        if pixel_key(image) != self.key:
            raise InputError(f"{self.path} changed after it was indexed; run the workflow again")
        return image


class HeldPicture(Picture):
    """One whose pixels are in memory. It may have no file."""

    image: Image.Image
    data_url = ""  # if it came as one

    def open(self) -> Image.Image:
        return self.image.copy()


BLANK = Picture("blank", "", 450, 350)


def joint_key(pictures: Sequence[Picture]) -> str:
    """Of an example's pictures together. For a single one, its own."""
    return pictures[0].key if len(pictures) == 1 else digest([picture.key for picture in pictures])


def identify(path: str, as_stored: bool = False) -> Picture:
    image = read_image(path, as_stored)
    return Picture(pixel_key(image), path, image.width, image.height, as_stored)


def picture_of(image: "str | os.PathLike[str] | Image.Image", hold: bool = False) -> Picture:
    """From what a user's code gives. `hold` keeps a file's pixels, for a picture that is about to be read again."""
    if isinstance(image, str | os.PathLike):
        path = os.fspath(image)
        return _holding(read_image(path), path) if hold else identify(path)
    if not isinstance(image, Image.Image):
        raise InputError(f"an image is a path or a Pillow image, not {type(image).__name__}")
    return held(image)


def held(image: Image.Image) -> HeldPicture:
    return _holding(as_seen(image.copy()), "")


def _holding(pixels: Image.Image, path: str) -> HeldPicture:
    pixels.info.clear()
    picture = HeldPicture(pixel_key(pixels), path, *pixels.size)
    picture.image = pixels
    return picture


def saved_in(folder: Path, picture: Picture) -> Picture:
    """As a file that is named by its content."""
    path = folder / f"{picture.key}.png"
    if not path.exists():
        with atomic(path, sync=False) as partial:
            picture.open().save(partial, "PNG", compress_level=1)
    return Picture(picture.key, str(path), picture.width, picture.height)
