"""What a selection method works with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Vectors = NDArray[np.floating]


@dataclass(frozen=True)
class Pool:
    """The support examples that each query may be shown. A lower row wins a tie."""

    images: Indices  # [support] equal numbers mean the same image
    query_ids: Sequence[str]
    forbidden: Sequence[Indices]  # per query, the examples that show its own image
    one_per_image: bool = False
    groups: Indices | None = None  # [support]; a query is shown only examples of its own group
    query_groups: Indices | None = None  # [queries]
    classes: Indices | None = None  # [support] equal numbers mean the same first answer

    def allowed(self, query: int, ranked: Indices) -> Indices:
        if self.groups is not None and self.query_groups is not None:
            ranked = ranked[self.groups[ranked] == self.query_groups[query]]
        return ranked[~np.isin(ranked, self.forbidden[query])] if len(self.forbidden[query]) else ranked

    def parts(self) -> list[tuple[Indices, Indices]]:
        """Per group, its support rows and its queries."""
        assert self.groups is not None and self.query_groups is not None
        return [
            (np.flatnonzero(self.groups == group), np.flatnonzero(self.query_groups == group))
            for group in np.unique(self.query_groups)
        ]

    def within(self, rows: Indices, queries: Indices) -> "Pool":
        """Some ascending support rows and some queries, numbered anew."""
        forbidden = [np.searchsorted(rows, np.intersect1d(self.forbidden[query], rows)) for query in queries]
        names = [self.query_ids[query] for query in queries]
        classes = None if self.classes is None else self.classes[rows]
        return Pool(self.images[rows], names, forbidden, self.one_per_image, classes=classes)

    def firsts(self, ranked: Indices) -> Indices:
        """Positions in a ranking of the examples that count: all, or the best of each image."""
        if not self.one_per_image:
            return np.arange(len(ranked))
        return np.sort(np.unique(self.images[ranked], return_index=True)[1])

    def best(self, ranked: Indices, count: int) -> Indices:
        return ranked[self.firsts(ranked)[:count]]

    @cached_property
    def _image_sizes(self) -> Indices:
        return np.bincount(self.images)

    @cached_property
    def _image_count(self) -> int:
        return int(np.count_nonzero(self._image_sizes))

    def available(self, query: int) -> int:
        """The most demonstrations that a query can get."""
        forbidden = self.forbidden[query]
        if not self.one_per_image:
            return len(self.images) - len(forbidden)
        images, counts = np.unique(self.images[forbidden], return_counts=True)
        return self._image_count - int(np.sum(counts == self._image_sizes[images]))


class Searchable(NamedTuple):
    """The examples with vector v are members[starts[v] : starts[v] + sizes[v]]."""

    units: NDArray[np.float32]  # [distinct, width]
    members: Indices
    starts: Indices
    sizes: Indices


@dataclass(frozen=True)
class Space:
    """Features of one modality. Examples that share an image or a text share a vector."""

    vectors: Vectors  # [distinct, width]
    rows: Indices  # [support] into `vectors`
    query_vectors: Vectors  # [distinct, width]
    query_rows: Indices  # [queries] into `query_vectors`
    _prepared: list[Searchable] = field(default_factory=list)  # a copy that has other queries shares it

    @property
    def searchable(self) -> Searchable:
        if not self._prepared:
            sizes = np.bincount(self.rows, minlength=len(self.vectors))
            members = np.argsort(self.rows, kind="stable")
            self._prepared.append(Searchable(unit(self.vectors), members, np.cumsum(sizes) - sizes, sizes))
        return self._prepared[0]

    def query(self, query: int) -> Vectors:
        return self.query_vectors[self.query_rows[query]]

    def within(self, rows: Indices, queries: Indices) -> "Space":
        distinct, inverse = np.unique(self.rows[rows], return_inverse=True)
        return Space(self.vectors[distinct], inverse, self.query_vectors, self.query_rows[queries])


def cosine(vectors: Vectors, queries: Vectors) -> NDArray[np.float64]:
    """[n, width] and [..., width] to [..., n], in float64.

    Each entry is a dot product of its own, so equal vectors tie exactly wherever they stand.
    A matrix product would round them differently from place to place.
    """
    left = np.asarray(vectors, np.float64)
    right = np.asarray(queries, np.float64)[..., None, :]
    return np.vecdot(left, right) / np.sqrt(np.vecdot(left, left) * np.vecdot(right, right))


def unit(vectors: Vectors) -> NDArray[np.float32]:
    """In float32 with length 1; not a copy if they are so already."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))
    if not np.allclose(lengths, 1, rtol=0, atol=2e-6):
        vectors = vectors / lengths[:, None]
    return np.ascontiguousarray(vectors, np.float32)
