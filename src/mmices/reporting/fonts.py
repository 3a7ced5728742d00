"""Fonts for the characters that matplotlib's own lacks, such as Chinese."""

import sys
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

_OWN = "DejaVu Sans"


def _lacking(font: FT2Font, characters: set[str]) -> set[str]:
    return {character for character in characters if not font.get_char_index(ord(character))}


def cover_characters(figure: Figure) -> None:
    """With whichever installed fonts have them."""
    texts = figure.findobj(Text)
    characters = {character for text in texts for character in text.get_text() if character.isprintable()}
    missing = _lacking(FT2Font(font_manager.findfont(_OWN)), characters)
    families = [_OWN]
    files = font_manager.findSystemFonts() if missing else []
    for file in sorted(files, key=lambda file: ("bold" in file.lower(), "sans" not in file.lower(), file)):
        with suppress(OSError, RuntimeError, NotImplementedError):
            font = FT2Font(file)
            if (rest := _lacking(font, missing)) != missing:
                font_manager.fontManager.addfont(file)
                families.append(font.family_name)
                missing = rest
    for text in texts:
        text.set_fontfamily(families)
    if missing:
        some = "".join(sorted(missing)[:10])
        print(
            f"Warning: no installed font has {some}; install one, such as Noto Sans CJK, and draw again with -f.",
            file=sys.stderr,
        )
