"""The built-in methods. Each ranks support examples for every query, best first; fewer shots take a prefix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mmices.config.schema import Base, Order
from mmices.draws import integers, lot
from mmices.errors import InputError
from mmices.selection.pool import Pool, Rows, Space, cosine, unit
from mmices.selection.ranking import groups, nearest, settle


@dataclass(frozen=True)
class Problem:
    pool: Pool
    shots: int
    spaces: dict[str, Space]
    k: int = 200
    seed: int = 0
    weight: float = 0.5

    @property
    def image(self) -> Space:
        return self.spaces["image"]

    @property
    def text(self) -> Space:
        return self.spaces["text"]


def mmices(problem: Problem) -> list[Rows]:
    """Algorithm 1 of the paper: the K nearest by image, then the nearest of those by text."""
    candidates = nearest(problem.pool, problem.image, problem.k)
    return nearest(problem.pool, problem.text, problem.shots, among=candidates)


def text_image(problem: Problem) -> list[Rows]:
    candidates = nearest(problem.pool, problem.text, problem.k)
    return nearest(problem.pool, problem.image, problem.shots, among=candidates)


def rices(problem: Problem) -> list[Rows]:
    return nearest(problem.pool, problem.image, problem.shots)


def text(problem: Problem) -> list[Rows]:
    return nearest(problem.pool, problem.text, problem.shots)


def random(problem: Problem) -> list[Rows]:
    return [_draw(problem, query, name) for query, name in enumerate(problem.pool.query_ids)]


def fixed(problem: Problem) -> list[Rows]:
    """One random draw for all queries; only a query whose own image is in it gets the next example instead."""
    return [_draw(problem, query) for query in range(len(problem.pool.query_ids))]


def _draw(problem: Problem, query: int, *name: str) -> Rows:
    pool, chosen = problem.pool, dict[int, int]()
    forbidden = set(pool.forbidden[query].tolist())
    stream = integers(len(pool.images), "random", problem.seed, *name)
    while len(chosen) < problem.shots:
        if (example := next(stream)) not in forbidden:
            chosen.setdefault(int(pool.images[example]) if pool.one_per_image else example, example)
    return np.array(list(chosen.values()))


def weighted(problem: Problem) -> list[Rows]:
    """Nearest by `weight` times the image similarity plus the rest times the text similarity."""
    pool, size = problem.pool, len(problem.pool.images)
    parts = [(problem.weight, problem.image), (1 - problem.weight, problem.text)]
    units = [unit(space.vectors) for _, space in parts]
    ranked = []
    for start in range(0, len(pool.query_ids), 64):
        products = [
            (weight * unit(space.query_vectors[space.query_rows[start : start + 64]])) @ vectors.T
            for (weight, space), vectors in zip(parts, units, strict=True)
        ]
        for query, (by_image, by_text) in enumerate(zip(*products, strict=True), start):
            rough = by_image[problem.image.rows] + by_text[problem.text.rows]
            fetch, ranking = 2 * problem.shots + 8, None
            while ranking is None:
                ceiling = float(np.partition(rough, size - fetch)[size - fetch]) if fetch < size else -np.inf
                found = np.flatnonzero(rough >= ceiling)
                scores = sum(
                    weight * cosine(space.vectors[space.rows[found]], space.query(query)) for weight, space in parts
                )
                ranking, fetch = settle(pool, query, found, np.asarray(scores), problem.shots, ceiling), 4 * fetch
            ranked.append(ranking)
    return ranked


def mmr(problem: Problem) -> list[Rows]:
    """Maximal marginal relevance among the K nearest by image: relevance by `weight`, redundancy by the rest."""
    among, space = nearest(problem.pool, problem.image, problem.k), problem.image
    ranked: dict[int, Rows] = {}
    for group in groups(map(id, among)):
        candidates = among[group[0]]
        distinct, inverse = np.unique(space.rows[candidates], return_inverse=True)
        vectors, images = space.vectors[distinct].astype(np.float64), problem.pool.images[candidates]
        relevance = problem.weight * cosine(vectors, space.query(group[0]))[inverse]
        chosen, redundancy = [0], np.full(len(candidates), -np.inf)
        while len(chosen) < problem.shots:
            last = chosen[-1]
            relevance[images == images[last] if problem.pool.one_per_image else last] = -np.inf
            redundancy = np.maximum(redundancy, cosine(vectors, vectors[inverse[last]])[inverse])
            chosen.append(int(np.argmax(relevance - (1 - problem.weight) * redundancy)))
        ranked.update(dict.fromkeys(group, candidates[chosen]))
    return [ranked[query] for query in range(len(among))]


METHODS: dict[Base, Callable[[Problem], list[Rows]]] = {
    "random": random,
    "fixed": fixed,
    "rices": rices,
    "text": text,
    "mmices": mmices,
    "text-image": text_image,
    "weighted": weighted,
    "mmr": mmr,
}


def require_enough(pool: Pool, shots: int) -> None:
    for query, name in enumerate(pool.query_ids):
        if (available := pool.available(query)) < shots:
            unit_name = "images" if pool.one_per_image else "examples"
            besides = f" besides the image of query '{name}'" if len(pool.forbidden[query]) else ""
            raise InputError(f"{shots} shots need {shots} support {unit_name}, but there are only {available}{besides}")


def choose(base: Base, problem: Problem) -> Rows:
    """[queries, shots] support rows, best first."""
    require_enough(problem.pool, problem.shots)
    return np.stack([problem.pool.best(ranked, problem.shots) for ranked in METHODS[base](problem)])


def arrangement(order: Order, shots: int, seed: int | None, query_id: str) -> list[int]:
    """The ranks of the demonstrations in the order that the prompt shows them."""
    if order == "shuffled":
        return sorted(range(shots), key=lambda rank: lot("order", seed, query_id, rank))
    return list(range(shots))[:: -1 if order == "nearest-last" else 1]
