"""How figures look, and saving them."""

import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from mmices.files import atomic
from mmices.reporting.fonts import cover_characters
from mmices.results import figure_files

# Okabe and Ito's palette, which colour-blind readers can tell apart; the markers serve in greyscale.
COLOURS = ["#666666", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_MARKERS = "os^DvPX*h"
_USUAL = {"Random": 0, "standard": 0, "RICES": 1, "MMICES": 2}

matplotlib.rcParams.update(
    {
        "font.size": 8,
        "axes.titlesize": 8.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "pdf.fonttype": 42,
        "svg.hashsalt": "mmices",
        "text.parse_math": False,  # a user's $ is a dollar
    }
)


def save(name: str, figure: Figure) -> None:
    cover_characters(figure)
    for path in figure_files(name):
        undated = {"CreationDate": None} if path.suffix == ".pdf" else None
        with atomic(path) as partial:
            figure.savefig(partial, format=path.suffix[1:], dpi=220, metadata=undated, bbox_inches="tight")


def footnote(figure: Figure, notes: Sequence[str]) -> None:
    if notes:
        figure.supxlabel(textwrap.fill(" ".join(notes), int(19 * figure.get_figwidth())), fontsize=6.5, color="#555555")


def styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The three main methods look the same in every figure."""
    free = cycle(slot for slot in range(72) if slot not in {_USUAL.get(name) for name in names})
    slots = {name: _USUAL[name] if name in _USUAL else next(free) for name in dict.fromkeys(names)}
    return {
        name: {"color": COLOURS[slot % len(COLOURS)], "marker": _MARKERS[slot % len(_MARKERS)]}
        for name, slot in slots.items()
    }
