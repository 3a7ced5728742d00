"""Writing files whole or not at all, and telling whether they changed."""

import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from mmices.errors import DamagedFile, InputError

Record = TypeVar("Record")

RESULTS = Path("results")
WORK = RESULTS / "work"
CACHE = RESULTS / "cache"
LOGS = Path("logs")

_HASHED_BYTES = 64 << 20


def bundled(name: str) -> Path:
    """A workflow file: inside the package when installed from a wheel, else at the top of the checkout."""
    package = Path(__file__).resolve().parent
    return (package / "bundle" if (package / "bundle").is_dir() else package.parents[1]) / name


@contextmanager
def atomic(path: Path, sync: bool = True) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only once it is completely on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        if sync:
            with partial.open("r+b") as written:
                os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def host_lock(resource: object, blocking: bool = True) -> Iterator[None]:
    """Keeps processes on this host from overlapping. The lock file is local, so no network file system is involved."""
    from filelock import FileLock

    with FileLock(Path(tempfile.gettempdir()) / f"mmices-{digest(Path.home(), resource)}.lock", blocking=blocking):
        yield


def nearest_existing(folder: Path) -> Path:
    """The folder, or else the parent on whose file system it would be made."""
    return next(one for one in (folder.absolute(), *folder.absolute().parents) if one.exists())


def write_text(path: Path, text: str, encoding: str = "utf-8") -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding=encoding, newline="")


def not_utf8(path: Path, line: int) -> InputError:
    return InputError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel).")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8(path, error.object.count(b"\n", 0, error.start) + 1) from None
    except MemoryError:
        raise InputError(f"{path} does not fit into memory") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_json(path: Path, **options: Any) -> Any:
    try:
        return json.loads(read_text(path), **options)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
    except MemoryError:
        raise InputError(f"{path} does not fit into memory") from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Around the parsing of a file that the workflow wrote itself, so that a damaged one is named."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except FileNotFoundError:
        raise InputError(f"{path} has been deleted. Run its target again, and it will be made again.") from None
    except (OSError, ValueError, EOFError, KeyError, TypeError) as error:
        reason = next(iter(str(error).splitlines()), "")[:100]
        raise DamagedFile(f"{path} is damaged ({reason}). Delete it, and it will be made again.") from None


def write_record(path: Path, record: object) -> None:
    """Any dataclass, pydantic model or collection of them, as JSON."""
    from pydantic_core import to_json

    write_text(path, to_json(record).decode() + "\n")


def read_record(path: Path, kind: type[Record]) -> Record:
    with reading(path):
        return _adapter(kind).validate_json(path.read_bytes())  # type: ignore[arg-type]


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def digest(*parts: Any) -> str:
    """A 128-bit name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def stamp(path: str | Path) -> str:
    """Size and modification time: a cheap sign that a file has to be read again."""
    try:
        status = os.stat(path)  # noqa: PTH116 - called per image, where a Path costs more than the call
    except (OSError, ValueError):
        return "missing"
    return f"{status.st_size}:{status.st_mtime_ns}"


def content_stamp(path: Path) -> str:
    """Equal for equal bytes. A file too large to read whenever a run is planned gets its `stamp`."""
    try:
        return file_sha256(path) if path.stat().st_size <= _HASHED_BYTES else stamp(path)
    except (OSError, ValueError):
        return "missing"


def files_under(paths: Iterable[Path]) -> list[Path]:
    """The given files, and the visible files below the given folders, in a fixed order."""
    found: list[Path] = []
    for path in paths:
        if path.is_dir():
            found += files_under(child for child in sorted(path.iterdir()) if not child.name.startswith("."))
        else:
            found.append(path)
    return found
