"""From an entry under `methods` in the config to its record, and to the user's files behind it."""

from dataclasses import dataclass
from pathlib import Path

from mmices.options.methods import MethodOptions
from mmices.selection.method import Method
from mmices.selection.methods import METHODS
from mmices.user_code import files_behind


@dataclass(frozen=True)
class Selection:
    """One choice of demonstrations for every query of a dataset."""

    method: str
    options: MethodOptions
    shots: int
    one_per_image: bool
    k: int | None = None
    seed: int | None = None
    own_image: bool = False  # whether a query's own image may be chosen


@dataclass(frozen=True)
class Comparison:
    """What an encoder is used for."""

    modality: str
    is_drafted: bool


def method_of(options: MethodOptions) -> Method:
    if options.base is not None:
        return METHODS[options.base]
    if options.file is not None:
        return Method(
            "file",
            "File",
            order=options.listed or "nearest-first",
            about=f"The demonstrations listed in {options.file.name}.",
        )
    return Method(
        "function",
        "Function",
        features=options.features,
        seeded=options.seeded,
        about=f"Chosen by the function {Path(str(options.function)).name}.",
    )


def user_files(options: MethodOptions) -> list[Path]:
    """The file of lists; or the selector's file, and the data files that it is said to read."""
    if options.function is None:
        return [options.file] if options.file else []
    return files_behind(options.function, options.reads)
