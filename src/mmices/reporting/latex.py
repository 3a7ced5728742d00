"""A sheet as a LaTeX table."""

import re
import unicodedata
from collections.abc import Iterable

from mmices.reporting.sheets import Box, Sheet, readable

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


def latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in readable(text))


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
