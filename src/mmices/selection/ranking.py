"""Exact ranking by cosine similarity.

Candidates are found in float32, whose rounding and ties vary with batch size and threads. They are scored again
in float64, and a ranking is accepted only if nothing that was left out could have entered it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mmices.grouping import positions_of
from mmices.selection.pool import Indices, Pool, Space, Vectors, cosine, unit

ROUNDING = 2e-5  # well above the error of a float32 dot product of unit vectors
_NEIGHBOURS_AT_ONCE = 20_000_000
_SCORES_AT_ONCE = 100_000_000


def nearest(pool: Pool, space: Space, count: int, among: Sequence[Indices] | None = None) -> list[Indices]:
    """Per query, the nearest examples, best first: of the whole pool, or of its candidates in `among`.

    Ties keep the candidates' order. Under one demonstration per image, a ranking runs on until it has `count` images.
    """
    return _search(pool, space, count) if among is None else _rerank(pool, space, count, among)


def settle(
    pool: Pool, query: int, examples: Indices, scores: NDArray[np.float64], count: int, ceiling: float
) -> Indices | None:
    """The ranking of some examples, or None if another example, scoring at most `ceiling`, might belong in it."""
    order = np.lexsort((examples, -scores))
    if len(pool.forbidden[query]):
        order = order[~np.isin(examples[order], pool.forbidden[query])]
    counted = pool.firsts(examples[order])
    end = counted[count] if len(counted) > count else len(order)
    if ceiling > -np.inf and (len(counted) <= count or scores[order[end - 1]] <= ceiling + ROUNDING):
        return None
    return examples[order[:end]]


def _neighbours(queries: Vectors, vectors: Vectors, count: int) -> tuple[NDArray[np.float32], Indices]:
    """The greatest inner products [queries, count] and their rows.

    NumPy multiplies and faiss selects: the BLAS in faiss's wheels is five times slower on processors it does not know.
    """
    if len(queries) == 1:  # waking faiss's threads would take as long as the product
        products = vectors @ queries[0]
        rows = np.argpartition(products, -count)[-count:]
        rows = rows[np.argsort(-products[rows])]
        return products[None, rows], rows[None]

    import faiss  # here, since planning a run reads the methods' records and must start quickly

    scores = np.empty((min(len(queries), max(1, _SCORES_AT_ONCE // len(vectors))), len(vectors)), np.float32)
    parts = [
        faiss.kmax(np.matmul(block, vectors.T, out=scores[: len(block)]), count)
        for block in np.split(queries, range(len(scores), len(queries), len(scores)))
    ]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _ranges(starts: Indices, sizes: Indices) -> Indices:
    """Ranges end to end: the starts [7, 2] and the sizes [2, 3] give [7, 8, 2, 3, 4]."""
    first_places = np.cumsum(sizes) - sizes  # [0, 2]
    steps = np.arange(sizes.sum()) - np.repeat(first_places, sizes)  # [0, 1, 0, 1, 2]
    return np.repeat(starts, sizes) + steps


def _search(pool: Pool, space: Space, count: int) -> list[Indices]:
    """Searches the distinct vectors, then ranks the examples that have them."""
    vectors, members, starts, sizes = space.searchable

    def attempt(query: int, found: Indices, rough: NDArray[np.float32]) -> Indices | None:
        ceiling = float(rough[-1]) if len(found) < len(vectors) else -np.inf
        if not pool.one_per_image:  # float64 is only worth it for the vectors that can make the cut
            enough = np.searchsorted(np.cumsum(sizes[found]), count + len(pool.forbidden[query]) + 1)
            close = rough >= rough[min(int(enough), len(found) - 1)] - 2 * ROUNDING
            found = found[close]
        examples = members[_ranges(starts[found], sizes[found])]
        scores = np.repeat(cosine(space.vectors[found], space.query(query)), sizes[found])
        return settle(pool, query, examples, scores, count, ceiling)

    ranked: dict[int, Indices] = {}
    searches = zip(space.query_rows.tolist(), (rows.tobytes() for rows in pool.forbidden), strict=True)
    waiting = list(positions_of(searches).values())  # the queries of each distinct search
    share = 1 if pool.one_per_image else min(1, 2 * len(vectors) / len(space.rows))
    fetch = int(count * share) + 8
    while waiting:
        fetch = min(fetch, len(vectors))
        size = max(1, _NEIGHBOURS_AT_ONCE // fetch)
        batch = waiting[:size]
        waiting = waiting[size:]
        queries = unit(space.query_vectors[space.query_rows[[group[0] for group in batch]]])
        rough, found = _neighbours(queries, vectors, fetch)
        unsettled = []
        for group, neighbours, scores in zip(batch, found, rough, strict=True):
            if (ranking := attempt(group[0], neighbours, scores)) is None:
                unsettled.append(group)
            else:
                ranked.update(dict.fromkeys(group, ranking))
        if unsettled:
            waiting += unsettled
            fetch *= 4
    return [ranked[query] for query in range(len(ranked))]


def _rerank(pool: Pool, space: Space, count: int, among: Sequence[Indices]) -> list[Indices]:
    ranked: dict[int, Indices] = {}
    for group in positions_of(map(id, among)).values():  # questions on one image share their candidates
        candidates = among[group[0]]
        scores = cosine(space.vectors[space.rows[candidates]], space.query_vectors[space.query_rows[group]])
        order = np.argsort(-scores, kind="stable")[:, : None if pool.one_per_image else count]
        ranked.update(zip(group, candidates[order], strict=True))
    return [ranked[query] for query in range(len(among))]
