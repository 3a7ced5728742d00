"""Grouping items by a key, in the order of first appearance, and putting results back in order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def positions_of(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """`a b a` gives {a: [0, 2], b: [1]}."""
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return dict(positions)


def in_order(finished: Iterable[Iterable[tuple[int, Item]]]) -> list[Item]:
    """The results of batches that finish in any order, by their positions."""
    found = dict(entry for batch in finished for entry in batch)
    return [found[position] for position in range(len(found))]
