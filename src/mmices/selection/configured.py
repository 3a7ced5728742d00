"""From an entry under `methods` in the config to its record, and to the user's files behind it."""

import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from mmices.errors import InputError
from mmices.files import files_under
from mmices.options.methods import MethodOptions
from mmices.selection.method import Method
from mmices.selection.methods import METHODS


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


def method_of(options: MethodOptions) -> Method:
    if options.base is not None:
        return METHODS[options.base]
    if options.file is not None:
        return Method("file", "File", order=options.listed or "nearest-first")
    return Method("function", "Function", features=options.features, seeded=options.seeded)


def user_files(options: MethodOptions) -> list[Path]:
    """The file of lists; or the selector's file, and the data files that it is said to read."""
    if options.function is None:
        return [options.file] if options.file else []
    for file in options.reads or ():
        if not file.exists():
            raise InputError(f"{file} does not exist, but `reads` names it for the selector {options.function}")
    return [*_selector_files(options.function), *files_under(options.reads or ())]


def _selector_files(function: str) -> list[Path]:
    """Found without running anything. A module comes with the `__init__.py` of each package around it."""
    source = function.rpartition(":")[0]
    if source.endswith(".py"):
        return [Path(source)]
    files = []
    search = [str(Path.cwd()), *sys.path]
    for name in source.split("."):
        spec = PathFinder.find_spec(name, search)
        if spec is None:
            raise InputError(f"cannot find the module of the selector {function}")
        if spec.origin:
            files.append(Path(spec.origin))
        search = list(spec.submodule_search_locations or ())
    return files
