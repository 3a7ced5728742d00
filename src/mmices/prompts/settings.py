"""The settings: small functions from a demonstration, or the query, to a changed one.

To add one, write its function and add its record to `SETTINGS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from mmices.options.methods import SettingOptions
from mmices.picture import BLANK, joint_key
from mmices.prompts.prompt import PromptExample
from mmices.prompts.replacements import Replacements

Change = Callable[[PromptExample, Replacements], PromptExample]


@dataclass(frozen=True)
class Setting:
    name: str
    about: str = field(default="", kw_only=True)  # one sentence for a reader of the report
    demonstration: Change | None = None
    query: Change | None = None
    seeded: bool = False  # whether it draws at random, and so runs once per seed
    needs_question: bool = False  # skipped for tasks without one
    only_demo_images: bool = False  # changes nothing else, and so equals `standard` at zero shots
    may_keep: str | None = None  # what it cannot always change; tables then give the share that it did


def no_image(example: PromptExample, replacements: Replacements) -> PromptExample:
    return example._replace(images=())


def blank_image(example: PromptExample, replacements: Replacements) -> PromptExample:
    return example._replace(images=(BLANK,) * len(example.images))


def other_answer(example: PromptExample, replacements: Replacements) -> PromptExample:
    if replacements.task.has_question:
        given = list(example.choices or replacements.choices) or replacements.answers[example.question]
        return example._replace(answer=replacements.other(given, example.answer, example))

    def of_another_image(row: int) -> bool:
        return replacements.image_keys[row] != joint_key(example.images) and replacements.share_group(row, example)

    return example._replace(answer=replacements.other(replacements.texts, example.answer, example, of_another_image))


def random_question(example: PromptExample, replacements: Replacements) -> PromptExample:
    in_group = partial(replacements.share_group, example=example)
    return example._replace(question=replacements.other(replacements.texts, example.question, example, in_group))


def random_words(example: PromptExample, replacements: Replacements) -> PromptExample:
    count = 1 if replacements.task.has_question else len(example.answer.split())
    words = (replacements.words[row] for row in replacements.draws(len(replacements.words), example))
    return example._replace(answer=" ".join(islice((word for word in words if word != example.answer), count)))


_RECORDS = [
    Setting("standard", about="The prompt as it is."),
    Setting(
        "no-demo-images", demonstration=no_image, only_demo_images=True, about="The demonstrations have no images."
    ),
    Setting(
        "blank-demo-images",
        demonstration=blank_image,
        only_demo_images=True,
        about="The demonstrations' images are white.",
    ),
    Setting("no-query-image", query=no_image, about="The query has no image."),
    Setting("blank-query-image", query=blank_image, about="The query's image is white."),
    Setting(
        "other-answer",
        demonstration=other_answer,
        seeded=True,
        may_keep="answers",
        about="Each demonstration shows another plausible answer.",
    ),
    Setting(
        "random-question",
        demonstration=random_question,
        seeded=True,
        needs_question=True,
        about="Each demonstration has another question, and keeps its answer.",
    ),
    Setting(
        "random-words", demonstration=random_words, seeded=True, about="The demonstrations' answers are random words."
    ),
]
SETTINGS = {setting.name: setting for setting in _RECORDS}


def setting_of(name: str, own: Mapping[str, SettingOptions]) -> Setting:
    """The traits of a built-in setting, or of one in the config."""
    if name not in own:
        return SETTINGS[name]
    about = f"The demonstrations are changed by {Path(own[name].function).name}."
    return Setting(name, seeded=own[name].seeded, about=about)
