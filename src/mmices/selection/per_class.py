"""Methods that take the classes in rounds: one example of each, then a second of each, and so on.

An example's class is its first answer. With more classes than shots, only the first round begins.
"""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from mmices.draws import shuffled
from mmices.grouping import positions_of
from mmices.selection.method import Problem
from mmices.selection.pool import Indices, cosine, unit
from mmices.selection.ranking import ROUNDING

_QUERIES_AT_ONCE = 64


def per_class(problem: Problem) -> list[Indices]:
    """Each round visits the classes in a random order, and draws one of each at random."""
    members = list(positions_of(problem.classes.tolist()).values())
    queries = range(len(problem.pool.query_ids))
    return [np.array(list(islice(_drawn_in_rounds(problem, query, members), problem.shots))) for query in queries]


def _drawn_in_rounds(problem: Problem, query: int, members: list[list[int]]) -> Iterator[int]:
    pool = problem.pool
    name = (problem.seed, pool.query_ids[query])
    forbidden = set(pool.forbidden[query].tolist())
    streams: dict[int, Iterator[int]] = {}
    shown = set()
    for turn in count():
        for label in shuffled(len(members), "classes", *name, turn):
            stream = streams.setdefault(label, shuffled(len(members[label]), "members", *name, label))
            for example in map(members[label].__getitem__, stream):
                if example not in forbidden and not (pool.one_per_image and pool.images[example] in shown):
                    shown.add(pool.images[example])
                    yield example
                    break


def rices_per_class(problem: Problem) -> list[Indices]:
    """Each round has each class's nearest example that is left, nearest first."""
    space = problem.image
    vectors = space.searchable.units
    ranked = []
    for start in range(0, len(space.query_rows), _QUERIES_AT_ONCE):
        queries = unit(space.query_vectors[space.query_rows[start : start + _QUERIES_AT_ONCE]])
        for query, rough in enumerate(queries @ vectors.T, start):
            candidates = _contenders(problem, query, rough[space.rows])
            scores = cosine(space.vectors[space.rows[candidates]], space.query(query))
            nearest_first = problem.pool.best(candidates[np.lexsort((candidates, -scores))], len(candidates))
            rounds = np.empty(len(nearest_first), np.int64)
            for places in positions_of(problem.classes[nearest_first].tolist()).values():
                rounds[places] = np.arange(len(places))
            ranked.append(nearest_first[np.argsort(rounds, kind="stable")])
    return ranked


def _contenders(problem: Problem, query: int, rough: np.ndarray) -> Indices:
    """The examples that could be chosen, by scores in float32. Only those are worth ranking exactly."""
    allowed = problem.pool.allowed(query, np.arange(len(rough)))
    if problem.pool.one_per_image:  # a class may lose its best image to another
        return allowed
    classes = problem.classes[allowed]
    scores = rough[allowed]
    floors = np.full(classes.max() + 1, np.inf, np.float32)  # per class, the lowest score that a round has taken
    left = np.ones(len(allowed), bool)
    while np.count_nonzero(~left) < problem.shots:
        best = np.full(len(floors), -np.inf, np.float32)
        np.maximum.at(best, classes[left], scores[left])
        floors = np.where(best > -np.inf, best, floors)
        tied = np.flatnonzero(left & (scores == best[classes]))
        left[tied[np.unique(classes[tied], return_index=True)[1]]] = False
    return allowed[scores >= floors[classes] - 2 * ROUNDING]
