"""`operators`: pictures of `3 ? 5`. Only the demonstrations' pictures show whether to add, subtract or multiply."""

import operator
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from mmices.datasets.example import Example, Sides
from mmices.draws import random_number
from mmices.files import CACHE

QUERY_PAIRS = 20
_RULES = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_PAIRS = sorted(product(range(10), repeat=2), key=lambda pair: random_number("operators", *pair))


def _path(pair: tuple[int, ...]) -> Path:
    return CACHE / "operators" / f"{pair[0]}_{pair[1]}.png"


def _draw(pair: tuple[int, ...]) -> Image.Image:
    image = Image.new("RGB", (256, 256), "white")
    ImageDraw.Draw(image).text((128, 128), f"{pair[0]} ? {pair[1]}", "black", ImageFont.load_default(96), "mm")
    return image


def drawings() -> dict[Path, Callable[[], Image.Image]]:
    return {_path(pair): partial(_draw, pair) for pair in _PAIRS}


def _example(pair: tuple[int, ...], rule: str) -> Example:
    path = _path(pair)
    answer = str(_RULES[rule](*pair))
    name = f"{rule}-{path.stem}"
    return Example(
        name, (str(path),), path.stem, "What is the result?", (answer,), "operators", {"rule": rule}, (), rule
    )


def examples() -> Sides:
    """Each pair under each rule."""
    support = [_example(pair, rule) for pair in _PAIRS[QUERY_PAIRS:] for rule in _RULES]
    queries = [_example(pair, rule) for pair in _PAIRS[:QUERY_PAIRS] for rule in _RULES]
    return support, queries
