"""VL-ICL Bench's two protocols in which a shot is two demonstrations."""

from dataclasses import replace

import numpy as np

from mmices.datasets.examples import Examples
from mmices.draws import random_number
from mmices.selection.method import Method, Problem, require_enough
from mmices.selection.pool import Indices, Pool


def two_way(pool: Pool, examples: Examples, seed: int) -> Pool:
    """Of its own support set, a query keeps its true class and one other."""
    labels = np.array(examples.shown_answers.to_pylist())
    groups = np.full(len(pool.images), -1)
    for rows, [query] in pool.parts():
        truth = labels[examples.support_size + query]
        others = sorted(set(labels[rows]) - {truth})
        other = others[random_number("episode", seed, pool.query_ids[query]) % len(others)]
        groups[rows[np.isin(labels[rows], [truth, other])]] = query
    return replace(pool, groups=groups, query_groups=np.arange(len(pool.query_ids)))


def alternating(problem: Problem, examples: Examples) -> Indices:
    """A toss for the class that leads; then the two in turn, each in its stored order."""
    require_enough(problem.pool, problem.shots)
    labels = np.array(examples.shown_answers.to_pylist())
    chosen = {}
    for rows, [query] in problem.pool.parts():
        allowed = problem.pool.allowed(query, rows)
        classes = sorted(set(labels[allowed]))
        if random_number("lead", problem.seed, problem.pool.query_ids[query]) % 2:
            classes.reverse()
        turns = {row: turn for label in classes for turn, row in enumerate(allowed[labels[allowed] == label].tolist())}
        chosen[query] = sorted(turns, key=turns.__getitem__)[: problem.shots]
    return np.array([chosen[query] for query in range(len(chosen))])


def in_pairs(method: Method, problem: Problem) -> Indices:
    """Draws whole records. Each is two adjacent rows: a matching pair of images, then a differing one."""
    pool = problem.pool
    records = Pool(np.arange(len(pool.images) // 2), pool.query_ids, [np.unique(rows // 2) for rows in pool.forbidden])
    drawn = method.choose(replace(problem, pool=records, shots=-(-problem.shots // 2)))
    return np.stack([2 * drawn, 2 * drawn + 1], axis=2).reshape(len(drawn), -1)[:, : problem.shots]
