"""Random draws that are a function of their name alone, on any machine and with any library version."""

import hashlib
import struct
from collections.abc import Container, Iterator, Sequence
from itertools import count, islice


def _words(name: tuple[object, ...], block: int) -> tuple[int, ...]:
    return struct.unpack("<8Q", hashlib.sha512("\x1f".join(map(str, (*name, block))).encode()).digest())


def random_number(*name: object) -> int:
    """One uniform 64-bit number; sorting by it shuffles."""
    return _words(name, 0)[0]


def integers(bound: int, *name: object) -> Iterator[int]:
    """An endless stream, uniform on range(bound)."""
    return (word % bound for block in count() for word in _words(name, block))


def sample(bound: int, size: int, *name: object, without: Container[int] = ()) -> list[int]:
    """`size` distinct numbers; a smaller sample begins a larger one. The caller ensures that enough exist."""
    return list(islice((number for number in shuffled(bound, *name) if number not in without), size))


def shuffled(bound: int, *name: object) -> Iterator[int]:
    """range(bound) in a random order, drawn only as far as it is read."""
    seen: set[int] = set()
    stream = integers(bound, *name)
    while len(seen) < bound:
        if (number := next(stream)) not in seen:
            seen.add(number)
            yield number


def subset(ids: Sequence[str], size: int | None, *name: object) -> list[int]:
    """Ascending positions of `size` of the ids, or of all. Smaller subsets lie within larger ones."""
    if size is None or size >= len(ids):
        return list(range(len(ids)))
    return sorted(sorted(range(len(ids)), key=lambda position: random_number(*name, ids[position]))[:size])
