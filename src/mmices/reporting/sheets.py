"""A table for people, and writing it as Markdown, LaTeX and CSV with users' text kept as text."""

import csv
import io
import operator
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from mmices.files import write_text
from mmices.results import plain_table_file, table_files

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
    "\u00ad": r"\-",
    "±": r"$\pm$",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "‡": r"$^\ddagger$",
}

# Each shrinks a table only if it is too large for the page.
_FIT_WIDTH = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_FIT_HEIGHT = r"\resizebox*{!}{\ifdim\totalheight>.8\textheight.8\textheight\else\totalheight\fi}"
_OGONEK = "\u0328"  # which pdfLaTeX's default encoding lacks
_MARKS = {"*": "*", "‡": r"\ddagger"}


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


def _readable(text: str) -> str:
    """Broken output would stop LaTeX, or be a command to a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffd]", "?", " ".join(text.split()))


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in _readable(text))


def markdown(sheet: Sheet) -> str:
    def box(one: Box) -> str:
        text = f"**{markdown_text(one.text)}**" if one.bold else markdown_text(one.text)
        return (f"![]({quote(one.picture)}) " if one.picture else "") + text + markdown_text(one.marks)

    lines = _aligned(sheet, markdown_text, box)
    return "\n\n".join([f"### {markdown_text(sheet.title)}", lines, *map(markdown_text, sheet.notes)]) + "\n"


def plain(sheet: Sheet) -> str:
    """For a terminal."""

    def box(one: Box) -> str:
        return _readable(f"**{one.text}**" if one.bold else one.text) + (f" {one.marks}" if one.marks else "")

    return (
        "\n\n".join([_readable(sheet.title), _aligned(sheet, _readable, box), "\n".join(map(_readable, sheet.notes))])
        + "\n"
    )


def _aligned(sheet: Sheet, heading: Callable[[str], str], box: Callable[[Box], str]) -> str:
    rows = [list(map(heading, sheet.header)), *(list(map(box, row)) for row in sheet.rows)]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * (width - 1) + ("-" if index < sheet.labels else ":") for index, width in enumerate(widths)]
    pads = [str.ljust if index < sheet.labels else str.rjust for index in range(len(widths))]
    padded = (map(operator.call, pads, row, widths) for row in [rows[0], rule, *rows[1:]])
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def latex(sheet: Sheet, name: str) -> str:
    """With the label tab:NAME. A comment says what it needs of the document."""

    def box(one: Box) -> str:
        # In the narrow columns beside pictures, a very long word gets soft hyphens.
        text = latex_text(re.sub(r"(\S{10})(?=\S{4})", "\\1\u00ad", one.text) if has_pictures else one.text)
        text = rf"\textbf{{{text}}}" if one.bold else text
        if one.picture:
            text = rf"\includegraphics[width=\linewidth,height=1.8cm,keepaspectratio]{{{one.picture}}}\newline " + text
        # Marks hang outside their column, so that the digits stay aligned.
        return text + (rf"\rlap{{$^{{{''.join(_MARKS[mark] for mark in one.marks)}}}$}}" if one.marks else "")

    def line(texts: Iterable[str]) -> str:
        return " & ".join(texts) + " \\\\\n"

    count = len(sheet.header)
    has_pictures = any(one.picture for row in sheet.rows for one in row)
    columns = "l" * sheet.labels + "r" * (count - sheet.labels)
    if has_pictures:
        columns = rf"*{{{count}}}{{p{{\dimexpr\linewidth/{count}-2\tabcolsep\relax}}}}"
    body = "\\midrule\n".join("".join(line(map(box, row)) for row in block) for block in sheet.blocks)
    header = line(map(latex_text, sheet.header))
    tabular = f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{header}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}"
    tabular = f"{_FIT_HEIGHT}{{{_FIT_WIDTH}{{%\n{tabular}}}}}"

    caption = latex_text(" ".join([f"{sheet.title}.", *sheet.notes]))
    needs = "% Needs \\usepackage{booktabs,graphicx}."
    if not all(map(_is_for_pdflatex, caption + tabular)):
        needs += " Some characters need LuaLaTeX or XeLaTeX, and fontspec with a font that has them."
    label = re.sub(r"[^\w.-]", "-", name)
    return (
        f"{needs}\n\\begin{{table}}\n\\centering\\footnotesize\n"
        f"\\caption{{{caption}}}\\label{{tab:{label}}}\\smallskip\n{tabular}\n\\end{{table}}\n"
    )


def _is_for_pdflatex(character: str) -> bool:
    """Latin letters with the usual accents, and common punctuation."""
    letter, *accents = list(unicodedata.normalize("NFD", character))
    is_latin = letter.isascii() and len(accents) < 2 and _OGONEK not in accents
    return is_latin or character in "ßæÆœŒøØłŁ°\u00d7\u2013\u2014\u2018\u2019\u201c\u201d\u2026"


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
    labels = [name, *(f"{name}-{number}" for number in range(2, len(sheets) + 1))]
    texts = comma_separated(rows), "\n".join(map(markdown, sheets)), "\n".join(map(latex, sheets, labels))
    for path, text in zip(table_files(name), texts, strict=True):
        write_text(path, text)
    write_text(plain_table_file(name), "\n".join(map(plain, sheets)))
