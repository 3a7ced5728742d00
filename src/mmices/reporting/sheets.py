"""A table for people, and writing it as Markdown, LaTeX and CSV with users' text kept as text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from mmices.files import write_text
from mmices.results import table_files

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
}


@dataclass(frozen=True)
class Box:
    """One cell of a table."""

    text: str
    bold: bool = False
    picture: str = ""  # a file beside the table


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


def latex_text(text: str) -> str:
    readable = re.sub(r"[\x00-\x1f\x7f-\x9f\ufffd]", "?", " ".join(text.split()))  # broken output would stop LaTeX
    return "".join(_LATEX.get(character, character) for character in readable)


def markdown(sheet: Sheet) -> str:
    def box(one: Box) -> str:
        text = f"**{markdown_text(one.text)}**" if one.bold else markdown_text(one.text)
        return (f"![]({quote(one.picture)}) " if one.picture else "") + text

    rows = [list(map(markdown_text, sheet.header)), *([box(one) for one in row] for row in sheet.rows)]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(
        1, ["-" * width if index < sheet.labels else "-" * (width - 1) + ":" for index, width in enumerate(widths)]
    )
    lines = [
        "| "
        + " | ".join(
            text.ljust(width) if index < sheet.labels else text.rjust(width)
            for index, (text, width) in enumerate(zip(row, widths, strict=True))
        )
        + " |"
        for row in rows
    ]
    return "\n\n".join([f"### {markdown_text(sheet.title)}", "\n".join(lines), *map(markdown_text, sheet.notes)]) + "\n"


def latex(sheet: Sheet) -> str:
    """Needs booktabs, and graphicx where there are pictures."""

    def box(one: Box) -> str:
        text = rf"\textbf{{{latex_text(one.text)}}}" if one.bold else latex_text(one.text)
        return (
            rf"\includegraphics[width=\linewidth,height=1.8cm,keepaspectratio]{{{one.picture}}}\newline "
            if one.picture
            else ""
        ) + text

    def line(texts: Iterable[str]) -> str:
        return " & ".join(texts) + " \\\\\n"

    count = len(sheet.header)
    columns = "l" * sheet.labels + "r" * (count - sheet.labels)
    if any(one.picture for row in sheet.rows for one in row):
        columns = rf"*{{{count}}}{{p{{\dimexpr\linewidth/{count}-2\tabcolsep\relax}}}}"
    caption = latex_text(" ".join([f"{sheet.title}.", *sheet.notes]))
    body = "\\midrule\n".join("".join(line(map(box, row)) for row in block) for block in sheet.blocks)
    return (
        f"\\begin{{table}}\n\\centering\\footnotesize\n\\caption{{{caption}}}\\smallskip\n"
        f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{line(map(latex_text, sheet.header))}\\midrule\n{body}"
        "\\bottomrule\n\\end{tabular}\n\\end{table}\n"
    )


def comma_separated(rows: Iterable[Sequence[object]]) -> str:
    """Numbers get four decimals. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def value(one: object) -> object:
        if isinstance(one, float):
            return round(one, 4) + 0.0
        return f"'{one}" if isinstance(one, str) and one.startswith(("=", "+", "-", "@", "\t", "\r")) else one

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([value(one) for one in row] for row in rows)
    return text.getvalue()


def write_sheet(
    name: str, sheet: Sheet, data: Iterable[Sequence[object]] | None = None, further: Sequence[Sheet] = ()
) -> None:
    """`data` is the CSV's rows with their header, where they are not simply the sheet's."""
    rows = data or [sheet.header, *([one.text for one in row] for row in sheet.rows)]
    sheets = [sheet, *further]
    texts = comma_separated(rows), "\n".join(map(markdown, sheets)), "\n".join(map(latex, sheets))
    for path, text in zip(table_files(name), texts, strict=True):
        write_text(path, text)
