"""`scenes`: drawings of coloured shapes in four landscapes, with questions of four kinds."""

from collections.abc import Iterator
from itertools import product

from PIL import Image, ImageDraw

from mmices.draws import lot, sample
from mmices.files import CACHE, atomic

SUPPORT_IMAGES, QUERY_IMAGES = 48, 12
_COLOURS = {"red": "#d62222", "yellow": "#ffdd11", "purple": "#8a2be2", "orange": "#ff8511"}
_SHAPES = {"circle": 64, "square": 4, "triangle": 3}
_PLACES = {
    "meadow": ("#9fd4ff", "#3f9b3f"),
    "sea": ("#d8efff", "#1450a0"),
    "snow": ("#b9c2cc", "#ffffff"),
    "night": ("#0a0a28", "#26262e"),
}
_Fields = tuple[str, str, str, str, tuple[str], str, str]


def draw_scenes() -> tuple[list[_Fields], list[_Fields]]:
    """Write the pictures, and return the fields of the support examples and of the queries."""
    scenes = sorted(product(_PLACES, _SHAPES, _COLOURS, (1, 2, 3)), key=lambda scene: lot("scenes", *scene))
    support = [fields for scene in scenes[:SUPPORT_IMAGES] for fields in _examples(*scene, questions=3)]
    queries = [fields for scene in scenes[-QUERY_IMAGES:] for fields in _examples(*scene, questions=2)]
    return support, queries


def _examples(place: str, shape: str, colour: str, count: int, questions: int) -> Iterator[_Fields]:
    name = f"{place}-{count}-{colour}-{shape}"
    path = CACHE / "scenes" / f"{name}.png"
    sky, ground = _PLACES[place]
    image = Image.new("RGB", (256, 256), sky)
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 160, 256, 256), ground)
    for column in sample(3, count, "columns", name):
        centre = (48 + 80 * column, 70 + lot("row", name, column) % 120)
        pen.regular_polygon((*centre, 36), _SHAPES[shape], fill=_COLOURS[colour])
    with atomic(path, sync=False) as partial:
        image.save(partial, "PNG")
    guess = list(_SHAPES)[lot("guess", name) % len(_SHAPES)]
    asked = [
        ("colour", f"What color {f'is the {shape}' if count == 1 else f'are the {shape}s'}?", colour),
        ("number", f"How many {shape}s are there?", str(count)),
        ("shape", f"What shape is {colour}?", shape),
        ("yes/no", f"Is there a {guess} in the picture?", "yes" if guess == shape else "no"),
    ]
    for index in sample(len(asked), questions, "questions", name):
        kind, question, answer = asked[index]
        yield f"{name}-{index}", str(path), name, question, (answer,), kind, "scenes"
