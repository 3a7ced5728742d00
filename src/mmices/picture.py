"""A picture, named by what it shows."""

from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from mmices.errors import InputError
from mmices.files import digest
from mmices.images import pixel_key, read_image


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


BLANK = Picture("blank", "", 450, 350)


def joint_key(pictures: Sequence[Picture]) -> str:
    """Of an example's pictures together. For a single one, its own."""
    return pictures[0].key if len(pictures) == 1 else digest([picture.key for picture in pictures])


def identify(path: str, as_stored: bool = False) -> Picture:
    image = read_image(path, as_stored)
    return Picture(pixel_key(image), path, image.width, image.height, as_stored)
