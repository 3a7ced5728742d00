"""A setting that a user brings as a function."""

import dataclasses
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from mmices.draws import random_number
from mmices.errors import InputError
from mmices.files import WORK, atomic
from mmices.images import as_seen, pixel_key
from mmices.picture import Picture, identify
from mmices.prompts.prompt import PromptExample
from mmices.prompts.replacements import Replacements
from mmices.prompts.settings import Change
from mmices.user_code import blamed_on, load_function

_PICTURES = WORK / "prompts" / "pictures"


@dataclass
class Demonstration:
    """What the function is given, and returns. It may put Pillow images or paths into `images`."""

    id: str
    images: list[Any]  # each has `open()` and `path`
    question: str
    answer: str
    choices: tuple[str, ...]  # to read only

    def replace(self, **changes: Any) -> "Demonstration":
        return dataclasses.replace(self, **changes)


def change_by(function: str, seed: int | None) -> Change:
    own = load_function(function)

    def change(example: PromptExample, replacements: Replacements) -> PromptExample:
        choices = example.choices or replacements.choices
        given = Demonstration(example.id, list(example.images), example.question, example.answer, choices)
        rng = np.random.default_rng(random_number("setting", seed or 0, example.id))
        with blamed_on(function, f"{function} failed on the demonstration '{example.id}'"):
            changed = own(given, rng)

        place = f"{function}, on the demonstration '{example.id}'"
        if not isinstance(changed, Demonstration):
            raise InputError(f"{place}: return the demonstration, as in `return demonstration.replace(answer='no')`")
        if not isinstance(changed.question, str) or not isinstance(changed.answer, str):
            raise InputError(f"{place}: the question and the answer must be text")
        images = changed.images if type(changed.images) in (list, tuple) else [changed.images]
        pictures = tuple(_picture(image, place) for image in images)
        return example._replace(images=pictures, question=changed.question, answer=changed.answer)

    return change


def _picture(image: Any, place: str) -> Picture:
    if isinstance(image, Picture):
        return image
    if isinstance(image, str | os.PathLike):
        return identify(os.fspath(image))
    if not isinstance(image, Image.Image):
        raise InputError(f"{place}: `images` may hold Pillow images and paths, not {type(image).__name__}")
    pixels = as_seen(image.copy())
    path = _PICTURES / f"{pixel_key(pixels)}.png"
    if not path.exists():
        with atomic(path, sync=False) as partial:
            Image.frombytes("RGB", pixels.size, pixels.tobytes()).save(partial, "PNG", compress_level=1)
    return Picture(path.stem, str(path), *pixels.size)
