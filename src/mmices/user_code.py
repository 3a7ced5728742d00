"""A user's own function, named as FILE.py:NAME or MODULE:NAME: a selector, a setting or a metric."""

import importlib
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from mmices.errors import InputError
from mmices.files import files_under


def files_behind(function: str, reads: Iterable[Path] | None = None) -> list[Path]:
    """Its source, found without running anything, and the data files that it is said to read."""
    for file in reads or ():
        if not file.exists():
            raise InputError(f"{file} does not exist, but `reads` names it for {function}")
    return [*_source_files(function), *files_under(reads or ())]


def _source_files(function: str) -> list[Path]:
    """A module comes with the `__init__.py` of each package around it."""
    source = function.rpartition(":")[0]
    if source.endswith(".py"):
        return [Path(source)]
    files = []
    search = [str(Path.cwd()), *sys.path]
    for name in source.split("."):
        spec = PathFinder.find_spec(name, search)
        if spec is None:
            raise InputError(f"cannot find the module of {function}")
        if spec.origin:
            files.append(Path(spec.origin))
        search = list(spec.submodule_search_locations or ())
    return files


def load_function(function: str) -> Callable[..., Any]:
    source, _, name = function.rpartition(":")
    is_file = source.endswith(".py")
    sys.path.insert(0, str(Path(source).parent.absolute() if is_file else Path.cwd()))
    with blamed_on(function, f"cannot load {function}"):
        names = runpy.run_path(source) if is_file else vars(importlib.import_module(source))
    if not callable(names.get(name)):
        raise InputError(f"{source} has no function '{name}'")
    return names[name]


@contextmanager
def blamed_on(function: str, failure: str) -> Iterator[None]:
    """Any error becomes a message, with the line of the user's code that raised it."""
    try:
        yield
    except Exception as error:
        source = function.rpartition(":")[0]
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(source)]
        line = f" ({source}, line {frames[-1].lineno})" if frames else ""
        raise InputError(f"{failure}: {type(error).__name__}: {error}{line}") from None
