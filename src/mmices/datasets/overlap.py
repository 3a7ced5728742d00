"""Which support examples show one of a query's pictures without being the same example."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from mmices.datasets.copies import find_copies
from mmices.picture import Picture, joint_key

Shown = Sequence[tuple[Picture, ...]]  # per example


def overlapping(support: Shown, queries: Shown, thumbnails: Mapping[str, str]) -> tuple[list[list[str]], int]:
    """Per query, the joint keys of those examples; and how many queries have a near copy among them."""
    copies = find_copies(_distinct(queries), _distinct(support), thumbnails)
    holders = defaultdict(set)
    for pictures in set(support):
        for picture in pictures:
            holders[picture.key].add(joint_key(pictures))

    found = []
    for pictures in queries:
        alike = [key for picture in pictures for key in (picture.key, *copies[picture.key])]
        found.append(sorted({holder for key in alike for holder in holders.get(key, ())} - {joint_key(pictures)}))
    return found, sum(any(copies[picture.key] for picture in pictures) for pictures in queries)


def _distinct(shown: Shown) -> list[Picture]:
    return list({picture.key: picture for pictures in shown for picture in pictures}.values())
