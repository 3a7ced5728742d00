"""The datasets that the program draws itself. Each is a module with `drawings` and `examples`."""

from pathlib import Path

from mmices.datasets import operators, scenes
from mmices.files import atomic, write_text

DRAWN = {"scenes": scenes, "operators": operators}


def is_drawn(layout: str) -> bool:
    return all(path.exists() for path in DRAWN[layout].drawings())


def draw_pictures(layout: str, listing: Path) -> None:
    """Write the pictures, and a list of them."""
    drawings = DRAWN[layout].drawings()
    for path, draw in drawings.items():
        with atomic(path, sync=False) as partial:
            draw().save(partial, "PNG")
    write_text(listing, "".join(f"{path}\n" for path in drawings))
