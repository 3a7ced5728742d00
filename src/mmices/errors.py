"""The errors that users are meant to read."""

import difflib
import errno
from collections.abc import Collection, Iterable, Sequence


class InputError(ValueError):
    """Something the user can put right. It is shown as its message alone, without a traceback."""


class DamagedFile(InputError):
    """A file that the workflow wrote, and can no longer read."""


def is_lack_of_space(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def explain(error: BaseException) -> str | None:
    """The message for a fault that the user can put right; None for a bug."""
    if is_lack_of_space(error):
        return f"the disk is full ({error}). Finished work is kept; free some space and run again."
    if type(error).__name__ == "OutOfMemoryError":
        return (
            "the GPU's memory is too small for this model, even with one prompt at a time. "
            "On a card without bfloat16, `dtype: auto` is float32; `dtype: float16` takes half of that."
        )
    return str(error) if isinstance(error, InputError | PermissionError) else None


def listing(items: Sequence[str], limit: int = 20) -> str:
    """One indented line per item, to follow a colon."""
    more = [f"... and {len(items) - limit:,} more"] if len(items) > limit else []
    return "".join(f"\n  {item}" for item in [*items[:limit], *more])


def suggestion(name: str, known: Iterable[str]) -> str:
    """What to say after an unknown name."""
    names = sorted(known)
    close = difflib.get_close_matches(name.lower(), names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(names)}"


def require_known(name: str, known: Collection[str], key: str = "") -> str:
    if name not in known:
        place = f"{key}: " if key else ""
        raise InputError(f"{place}unknown name '{name}'; {suggestion(name, known)}")
    return name
