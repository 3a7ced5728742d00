"""One row of a dataset, as every layout's reader returns it."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple


class Example(NamedTuple):
    id: str
    images: tuple[str, ...]  # paths
    image_id: str  # equal for examples that the dataset says show the same
    question: str  # empty for captioning
    answers: tuple[str, ...]  # or captions; a demonstration shows the first
    place: str  # where it was read
    columns: Mapping[str, str] = MappingProxyType({})  # the others, as text
    choices: tuple[str, ...] = ()  # its own, in multiple choice
    group: str = ""


Sides = tuple[list[Example], list[Example]]  # the support set and the queries


def id_order(example: Example) -> tuple[str, str]:
    """Numbers by value."""
    return example.id.zfill(32) if example.id.isdecimal() else example.id, example.id


def linked(images: Sequence[Sequence[str]]) -> list[int]:
    """Per example, the first one that it shares an image with, directly or through others."""
    leaders = list(range(len(images)))

    def leader(row: int) -> int:
        while leaders[row] != row:
            leaders[row] = leaders[leaders[row]]
            row = leaders[row]
        return row

    first_with: dict[str, int] = {}
    for row, names in enumerate(images):
        for name in names:
            earlier, later = sorted([leader(first_with.setdefault(name, row)), leader(row)])
            leaders[later] = earlier
    return list(map(leader, range(len(images))))
