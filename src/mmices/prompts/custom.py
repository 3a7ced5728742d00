"""A setting that a user brings as a function."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmices.draws import random_number
from mmices.errors import InputError
from mmices.files import WORK
from mmices.picture import Picture, picture_of, saved_in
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
    try:
        picture = picture_of(image)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return picture if picture.path else saved_in(_PICTURES, picture)
