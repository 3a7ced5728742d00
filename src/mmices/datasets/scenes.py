"""`scenes`: drawings of coloured shapes in four landscapes, with questions of four kinds."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

from mmices.datasets.example import Example, Sides
from mmices.draws import random_number, sample
from mmices.files import CACHE

SUPPORT_IMAGES = 48
QUERY_IMAGES = 12
_COLOURS = {"red": "#d62222", "yellow": "#ffdd11", "purple": "#8a2be2", "orange": "#ff8511"}
_SHAPES = {"circle": 64, "square": 4, "triangle": 3}
_PLACES = {
    "meadow": ("#9fd4ff", "#3f9b3f"),
    "sea": ("#d8efff", "#1450a0"),
    "snow": ("#b9c2cc", "#ffffff"),
    "night": ("#0a0a28", "#26262e"),
}


class _Scene(NamedTuple):
    place: str
    shape: str
    colour: str
    shapes: int

    @property
    def name(self) -> str:
        return f"{self.place}-{self.shapes}-{self.colour}-{self.shape}"

    @property
    def path(self) -> Path:
        return CACHE / "scenes" / f"{self.name}.png"


def _sides() -> tuple[list[_Scene], list[_Scene]]:
    scenes = [_Scene(*traits) for traits in product(_PLACES, _SHAPES, _COLOURS, (1, 2, 3))]
    scenes.sort(key=lambda scene: random_number("scenes", *scene))
    return scenes[:SUPPORT_IMAGES], scenes[-QUERY_IMAGES:]


def drawings() -> dict[Path, Callable[[], Image.Image]]:
    return {scene.path: partial(_draw, scene) for side in _sides() for scene in side}


def examples() -> Sides:
    support, queries = _sides()
    return (
        [example for scene in support for example in _examples(scene, questions=3)],
        [example for scene in queries for example in _examples(scene, questions=2)],
    )


def _draw(scene: _Scene) -> Image.Image:
    sky, ground = _PLACES[scene.place]
    image = Image.new("RGB", (256, 256), sky)
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 160, 256, 256), ground)
    for column in sample(3, scene.shapes, "columns", scene.name):
        x = 48 + 80 * column
        y = 70 + random_number("row", scene.name, column) % 120
        pen.regular_polygon((x, y, 36), _SHAPES[scene.shape], fill=_COLOURS[scene.colour])
    return image


def _examples(scene: _Scene, questions: int) -> Iterator[Example]:
    _, shape, colour, count = scene
    guess = list(_SHAPES)[random_number("guess", scene.name) % len(_SHAPES)]
    subject = f"is the {shape}" if count == 1 else f"are the {shape}s"
    asked = [
        ("colour", f"What color {subject}?", colour),
        ("number", f"How many {shape}s are there?", str(count)),
        ("shape", f"What shape is {colour}?", shape),
        ("yes/no", f"Is there a {guess} in the picture?", "yes" if guess == shape else "no"),
    ]
    for index in sample(len(asked), questions, "questions", scene.name):
        kind, question, answer = asked[index]
        name = f"{scene.name}-{index}"
        yield Example(name, (str(scene.path),), scene.name, question, (answer,), "scenes", {"answer_type": kind})
