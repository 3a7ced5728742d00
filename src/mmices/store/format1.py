"""The identity of a folder of predictions in format 1, which recorded only a digest of it, as the folder's name."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mmices.files import digest
from mmices.store.arithmetic import Arithmetic
from mmices.store.identity import Identity

# How 0.1.0, whose arithmetic is version 1, named each engine's source: on Python 3.11, and on 3.12 and 3.13.
_SOURCE = {
    "fast": ["87493795feb8fbf3e44f2f1cfa8d72b6", "27f6154b0ff399982fd88b9688f239e9"],
    "reference": ["d7ffde56c87af046be20d8f2d5fab87c", "befd744f34b587a59048bf1a379baaec"],
}


def identity_in_format_1(folder: Path, facts: dict[str, Any], like: Identity) -> Identity | None:
    """The folder's identity, if it is that of `like` but for the arithmetic. `facts` are those of a chunk in it."""
    options = {"context": None, **({"tiles": False} if like.family == "transformers" else {}), **like.options}
    libraries = {name: facts["libraries"].get(name) for name in like.arithmetic.libraries}
    for source in _SOURCE.get(like.engine, ()):
        if folder.name == digest(like.weights, like.engine, source, libraries, like.dtype, options):
            return replace(like, arithmetic=Arithmetic("1", libraries))
    return None
