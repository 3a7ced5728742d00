from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmices import images
from mmices.datasets.inspection import inspect_images
from mmices.errors import InputError
from mmices.images import read_image
from mmices.picture import BLANK, identify


def palette_with_transparency():
    image = Image.new("P", (8, 8), 0)
    image.info["transparency"] = 0
    return image


@pytest.mark.parametrize(
    ("image", "kind", "seen"),
    [
        (Image.new("L", (8, 8), 100), "JPEG", (100, 100, 100)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG", (255, 0, 0)),
        (Image.new("RGB", (8, 8), (1, 2, 3)), "PNG", (1, 2, 3)),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("LA", (8, 8), (0, 128)), "PNG", (127, 127, 127)),
        (palette_with_transparency(), "PNG", (255, 255, 255)),
        (Image.fromarray(np.full((8, 8), 100 * 257, np.uint16)), "PNG", (100, 100, 100)),
        (Image.fromarray(np.full((8, 8), 100 * 257, np.uint16)), "TIFF", (100, 100, 100)),
        (Image.fromarray(np.full((8, 8), 0.4, np.float32)), "TIFF", (102, 102, 102)),
    ],
)
def test_read_as_a_person_sees_it_whatever_its_name_says(image, kind, seen):
    image.save("photo.jpg", kind)
    assert read_image("photo.jpg").getpixel((3, 3)) == pytest.approx(seen, abs=1)


def test_exif_rotation_applies_except_under_the_papers_protocol():
    image, exif = Image.new("RGB", (30, 10), "white"), Image.Exif()
    image.paste("black", (0, 0, 10, 10))
    exif[0x0112] = 6
    image.save("a.jpg", exif=exif)
    assert read_image("a.jpg").size == (10, 30)
    assert read_image("a.jpg").getpixel((5, 2)) == pytest.approx((0, 0, 0), abs=8)
    assert read_image("a.jpg", as_stored=True).size == (30, 10)


def test_a_picture_is_named_by_its_pixels_and_may_not_change_unnoticed():
    for name in ("a.png", "b.bmp"):
        Image.new("RGB", (8, 8), "red").save(name)
    picture = identify("a.png")
    assert picture.key == identify("b.bmp").key
    Image.new("RGB", (8, 8), "blue").save("a.png")
    with pytest.raises(InputError, match=r"a\.png changed"):
        picture.open()
    assert np.asarray(BLANK.open()).min() == 255


def test_broken_images_are_listed_together(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 100_000)
    Image.effect_noise((200, 200), 50).save("good.jpg")
    Path("half.jpg").write_bytes(Path("good.jpg").read_bytes()[:5000])
    Path("text.jpg").write_text("<html>")
    Image.new("1", (400, 400)).save("huge.png")
    names = ["good.jpg", "half.jpg", "text.jpg", "huge.png", "absent.jpg"]
    with pytest.raises(
        InputError,
        match=r"4 of 5 images.*\n  half.jpg.*line 1.*\n  text.jpg.*\n  huge.png.*limit.*\n  absent.jpg: No such",
    ):
        inspect_images({name: f"line {number}" for number, name in enumerate(names)}, as_stored=False)
