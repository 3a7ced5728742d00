"""The whole prompts that are kept for some queries of every cell, and small copies of their pictures."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from mmices.draws import random_number
from mmices.errors import InputError
from mmices.picture import Picture
from mmices.prompts.prompt import PromptExample
from mmices.results import GENERATIONS, PART, read_result


@dataclass(frozen=True)
class Sample:
    query: PromptExample
    answers: list[str]
    demonstrations: list[PromptExample]
    text: str
    prediction: str
    score: float | None
    parts: list[str]  # of the breakdown, such as `answer_type=number`

    @property
    def expected(self) -> str:
        return self.answers[0] if self.answers else "unknown"

    @property
    def is_right(self) -> bool:
        return self.score is not None and self.score >= 50


def _example(fields: list[Any], format_: int) -> PromptExample:
    name, images, question, answer, *choices = fields
    if format_ == 1:  # one image, or none
        images = [images] if images else []
    return PromptExample(name, tuple(Picture(*image) for image in images), question, answer, *map(tuple, choices))


def read_samples(scores: Path, most: int | None = None) -> dict[str, Sample]:
    """By query id, in a seeded order that is the same for every cell of a view."""
    table, facts = read_result(scores)
    prompts = read_result(GENERATIONS / facts["generations"], ["sample"])[0]["sample"]
    samples = {}
    rows = table.append_column("prompt", prompts).filter(prompts.is_valid()).to_pylist()
    for row in sorted(rows, key=lambda row: random_number("shown", row["query_id"]))[:most]:
        prompt = json.loads(row["prompt"])
        demonstrations = [_example(fields, facts["format"]) for fields in prompt["demonstrations"]]
        samples[row["query_id"]] = Sample(
            _example(prompt["query"], facts["format"]),
            row["sample"]["answers"],
            demonstrations,
            prompt["text"],
            row["prediction"],
            row["score"],
            [f"{name.removeprefix(PART)}={value}" for name, value in row.items() if name.startswith(PART)],
        )
    return samples


def thumbnail(picture: Picture, size: int) -> Image.Image:
    """Grey if the file has gone since: results stay readable without the dataset."""
    try:
        image = picture.open()
    except InputError:
        image = Image.new("RGB", (picture.width, picture.height), "#cccccc")
    image.thumbnail((size, size))
    return image


def side_by_side(pictures: Sequence[Picture], size: int) -> Image.Image:
    """An example's pictures as one, each up to `size` pixels."""
    images = [thumbnail(picture, size) for picture in pictures]
    gap = size // 16
    width = sum(image.width + gap for image in images) - gap
    strip = Image.new("RGB", (width, max(image.height for image in images)), "#888888")
    left = 0
    for image in images:
        strip.paste(image, (left, 0))
        left += image.width + gap
    return strip


def thumbnail_bytes(pictures: Sequence[Picture], size: int, kind: str, **options: int) -> bytes:
    stream = io.BytesIO()
    side_by_side(pictures, size).save(stream, kind, **options)
    return stream.getvalue()
