"""Fingerprints of source code: equal on every Python, and blind to comments, annotations and messages."""

import ast
import os.path
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path

from mmices.errors import InputError
from mmices.files import content_stamp, digest, stamp

PACKAGE = Path(__file__).parent

# These decide no result themselves: the options that they read, and the weights that they fetch, are fingerprinted.
PLUMBING = ("cells.py", "config", "download", "errors.py", "files.py", "options", "results.py", "source.py")

FINGERPRINT_DIGITS = 16

_IGNORED_FIELDS = {"annotation", "returns", "type_comment", "type_ignores", "kind", "ctx"}


@dataclass(frozen=True)
class Code:
    """The source files and libraries behind a result, as they were at one moment."""

    roots: tuple[str, ...]  # relative to the package, or absolute for a user's files
    without: tuple[str, ...]
    libraries: tuple[str, ...]
    digest: str
    stamps: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def touched(self) -> list[str]:
        """The files that were written to since, even if with the same text."""
        return [file for file, then in self.stamps.items() if stamp(file) != then]

    def require_unchanged(self) -> None:
        if self.stamps and not self.touched:
            return
        if code_of(self.roots, self.without, self.libraries).digest != self.digest:
            raise edited(self.touched)


def edited(files: Sequence[str]) -> InputError:
    return InputError(
        f"{', '.join(map(os.path.relpath, files)) or 'the code or a library'} changed after this run was planned, "
        "so the job stopped rather than file its result under the earlier version"
    )


def code_of(roots: Iterable[str], without: Iterable[str] = PLUMBING, libraries: Iterable[str] = ()) -> Code:
    """Of some files and of everything that they import, short of installed libraries and the modules `without`."""
    roots = tuple(roots)
    without = tuple(without)
    libraries = tuple(libraries)
    stamps = {str(file): stamp(file) for file in files_reached(roots, without)}
    digests = [file_digest(Path(file)) for file in stamps]
    fingerprint = digest(digests, library_versions(*libraries))[:FINGERPRINT_DIGITS]
    return Code(roots, without, libraries, fingerprint, stamps)


def module_file(reference: str) -> str:
    """The file, relative to the package, of `mmices.some.module` or of `mmices.some.module:name`."""
    return reference.partition(":")[0].removeprefix("mmices.").replace(".", "/") + ".py"


@cache
def library_versions(*names: str) -> dict[str, str]:
    return {name: metadata.version(name) for name in names}


def files_reached(roots: Sequence[str], without: Sequence[str]) -> list[Path]:
    left_out = tuple(str(PACKAGE / name) for name in without)
    files = [PACKAGE / root for root in roots]
    # A user's script imports from its own folder and from the working folder.
    user_folders = [file.parent for file in files if file.suffix == ".py" and not file.is_relative_to(PACKAGE)]
    for file in files:
        if file.suffix != ".py":
            continue
        for imported in _imported_files(file, user_folders):
            if imported not in files and not str(imported).startswith(left_out):
                files.append(imported)
    return files


def _imported_files(file: Path, user_folders: list[Path]) -> Iterator[Path]:
    is_ours = file.is_relative_to(PACKAGE)
    for level, module in _parse(file, stamp(file))[1]:
        parts = module.split(".")
        if level:
            yield from _module_files(file.parents[level - 1], parts)
        elif is_ours and parts[0] == PACKAGE.name:
            yield from (found for found in _module_files(PACKAGE, parts[1:]) if found.name != "__init__.py")
        elif not is_ours and parts[0] != PACKAGE.name:
            for folder in (*user_folders, *user_import_path()):
                yield from _module_files(folder, parts)


def user_import_path() -> list[Path]:
    """Where a user's own modules may lie: the working folder, and the import path without installed libraries."""
    installed = (sys.prefix, sys.base_prefix)
    own = [entry for entry in sys.path if not entry.startswith(installed) and not entry.endswith("-packages")]
    return [Path.cwd(), *(Path(entry).absolute() for entry in own)]


def _module_files(folder: Path, parts: Sequence[str]) -> Iterator[Path]:
    """The files that importing `a.b.c` from a folder runs: a/__init__.py, a/b/__init__.py, a/b/c.py."""
    for part in parts:
        folder /= part
        yield from filter(Path.is_file, [folder.with_name(f"{part}.py"), folder / "__init__.py"])
        if not folder.is_dir():
            return


def file_digest(file: Path) -> str:
    """Of a Python file's syntax, and of any other file's bytes."""
    return _parse(file, stamp(file))[0] if file.suffix == ".py" else content_stamp(file)


@cache
def _parse(file: Path, _stamp: str) -> tuple[str, list[tuple[int, str]]]:
    """The digest of a file's syntax, and what it imports: each name with its count of leading dots."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {os.path.relpath(file)}: {error}") from None
    imports: list[tuple[int, str]] = []
    return digest(_canonical(tree, imports)), imports


def _canonical(node: object, imports: list[tuple[int, str]], in_message: bool = False) -> object:
    """A syntax tree as nested lists, and its imports added to `imports`.

    `ast.dump` and `ast.unparse` would be shorter, but what they write differs from one Python to the next.
    """
    if isinstance(node, list):
        return [_canonical(item, imports, in_message) for item in node if not _has_no_effect(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.Import):
        imports += [(0, alias.name) for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        prefix = f"{node.module}." if node.module else ""
        imports += [(node.level, prefix + alias.name) for alias in node.names]
    elif isinstance(node, ast.Raise) or (isinstance(node, ast.Call) and _is_name(node.func, "print", "InputError")):
        in_message = True
    elif in_message and (isinstance(node, ast.JoinedStr) or _is_text(node)):
        return "message"
    elif isinstance(node, ast.JoinedStr):  # some Pythons put empty strings among an f-string's parts
        node.values = [part for part in node.values if not _is_text(part) or ast.literal_eval(part)]
    fields = [
        [name, _canonical(value, imports, in_message)]
        for name, value in sorted(ast.iter_fields(node))
        if name not in _IGNORED_FIELDS and value is not None and value != []
    ]
    return [type(node).__name__, fields]


def _has_no_effect(node: object) -> bool:
    """A docstring, or imports for the type checker."""
    if isinstance(node, ast.If):
        return _is_name(node.test, "TYPE_CHECKING") and not node.orelse
    return isinstance(node, ast.Expr) and _is_text(node.value)


def _is_name(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Name) and node.id in names


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)
