"""A table for people, as Markdown and for a terminal. Users' text stays text."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote


@dataclass(frozen=True)
class Box:
    """One cell of a table."""

    text: str
    bold: bool = False
    picture: str = ""  # a file beside the table
    marks: str = ""  # such as *, which the notes explain


@dataclass(frozen=True)
class Sheet:
    title: str
    header: list[str]
    blocks: list[list[list[Box]]]  # groups of rows, with a rule between them
    labels: int  # leading columns of words; the others hold numbers
    notes: list[str] = field(default_factory=list)

    @property
    def rows(self) -> list[list[Box]]:
        return [row for block in self.blocks for row in block]


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))


def readable(text: str) -> str:
    """Broken output would stop LaTeX, or be a command to a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffd]", "?", " ".join(text.split()))


def markdown(sheet: Sheet) -> str:
    def box(one: Box) -> str:
        text = f"**{markdown_text(one.text)}**" if one.bold else markdown_text(one.text)
        return (f"![]({quote(one.picture)}) " if one.picture else "") + text + markdown_text(one.marks)

    lines = _aligned(sheet, markdown_text, box)
    return "\n\n".join([f"### {markdown_text(sheet.title)}", lines, *map(markdown_text, sheet.notes)]) + "\n"


def plain(sheet: Sheet) -> str:
    """For a terminal."""

    def box(one: Box) -> str:
        return readable(f"**{one.text}**" if one.bold else one.text) + (f" {one.marks}" if one.marks else "")

    notes = "\n".join(map(readable, sheet.notes))
    return "\n\n".join([readable(sheet.title), _aligned(sheet, readable, box), notes]) + "\n"


def _aligned(sheet: Sheet, heading: Callable[[str], str], box: Callable[[Box], str]) -> str:
    rows = [list(map(heading, sheet.header)), *(list(map(box, row)) for row in sheet.rows)]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * (width - 1) + ("-" if index < sheet.labels else ":") for index, width in enumerate(widths)]
    pads = [str.ljust if index < sheet.labels else str.rjust for index in range(len(widths))]
    padded = (map(operator.call, pads, row, widths) for row in [rows[0], rule, *rows[1:]])
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)
