"""The built-in methods. Each ranks support examples for every query, best first; fewer shots take a prefix.

To add one, write its function and add its record to `METHODS`.
"""

import numpy as np

from mmices.draws import integers
from mmices.grouping import positions_of
from mmices.selection.method import Method, Problem
from mmices.selection.per_class import per_class, rices_per_class
from mmices.selection.pool import Indices, cosine, unit
from mmices.selection.ranking import nearest, settle


def mmices(problem: Problem) -> list[Indices]:
    """Algorithm 1 of the paper: the K nearest by image, then the nearest of those by text."""
    candidates = nearest(problem.pool, problem.image, problem.k)
    return nearest(problem.pool, problem.text, problem.shots, among=candidates)


def text_image(problem: Problem) -> list[Indices]:
    candidates = nearest(problem.pool, problem.text, problem.k)
    return nearest(problem.pool, problem.image, problem.shots, among=candidates)


def rices(problem: Problem) -> list[Indices]:
    return nearest(problem.pool, problem.image, problem.shots)


def text(problem: Problem) -> list[Indices]:
    return nearest(problem.pool, problem.text, problem.shots)


def by_answer(problem: Problem) -> list[Indices]:
    """Nearest by question and answer together. The query's answer is a draft, or for the oracle the true one."""
    return nearest(problem.pool, problem.space("answered"), problem.shots)


def image_to_text(problem: Problem) -> list[Indices]:
    """The texts nearest to the query's image, in CLIP's shared space."""
    return nearest(problem.pool, problem.space("cross"), problem.shots)


def random(problem: Problem) -> list[Indices]:
    return [_draw(problem, query, name) for query, name in enumerate(problem.pool.query_ids)]


def fixed(problem: Problem) -> list[Indices]:
    """One random draw for all queries; only a query whose own image is in it gets the next example instead."""
    return [_draw(problem, query) for query in range(len(problem.pool.query_ids))]


def _draw(problem: Problem, query: int, *name: str) -> Indices:
    pool = problem.pool
    chosen: dict[int, int] = {}
    forbidden = set(pool.forbidden[query].tolist())
    stream = integers(len(pool.images), "random", problem.seed, *name)
    while len(chosen) < problem.shots:
        if (example := next(stream)) not in forbidden:
            chosen.setdefault(int(pool.images[example]) if pool.one_per_image else example, example)
    return np.array(list(chosen.values()))


def weighted(problem: Problem) -> list[Indices]:
    """Nearest by `weight` times the image similarity plus the rest times the text similarity."""
    pool = problem.pool
    size = len(pool.images)
    parts = [(problem.weight, problem.image), (1 - problem.weight, problem.text)]
    units = [space.searchable.units for _, space in parts]
    ranked = []
    for start in range(0, len(pool.query_ids), 64):
        products = [
            (weight * unit(space.query_vectors[space.query_rows[start : start + 64]])) @ vectors.T
            for (weight, space), vectors in zip(parts, units, strict=True)
        ]
        for query, (by_image, by_text) in enumerate(zip(*products, strict=True), start):
            rough = by_image[problem.image.rows] + by_text[problem.text.rows]
            fetch = 2 * problem.shots + 8
            ranking = None
            while ranking is None:
                ceiling = float(np.partition(rough, size - fetch)[size - fetch]) if fetch < size else -np.inf
                found = np.flatnonzero(rough >= ceiling)
                scores = sum(
                    weight * cosine(space.vectors[space.rows[found]], space.query(query)) for weight, space in parts
                )
                ranking = settle(pool, query, found, np.asarray(scores), problem.shots, ceiling)
                fetch *= 4
            ranked.append(ranking)
    return ranked


def mmr(problem: Problem) -> list[Indices]:
    """Maximal marginal relevance among the K nearest by image: relevance by `weight`, redundancy by the rest."""
    space = problem.image
    among = nearest(problem.pool, space, problem.k)
    ranked: dict[int, Indices] = {}
    for group in positions_of(map(id, among)).values():
        candidates = among[group[0]]
        distinct, inverse = np.unique(space.rows[candidates], return_inverse=True)
        vectors = space.vectors[distinct].astype(np.float64)
        images = problem.pool.images[candidates]
        relevance = problem.weight * cosine(vectors, space.query(group[0]))[inverse]
        chosen = [0]
        redundancy = np.full(len(candidates), -np.inf)
        while len(chosen) < problem.shots:
            last = chosen[-1]
            relevance[images == images[last] if problem.pool.one_per_image else last] = -np.inf
            redundancy = np.maximum(redundancy, cosine(vectors, vectors[inverse[last]])[inverse])
            chosen.append(int(np.argmax(relevance - (1 - problem.weight) * redundancy)))
        ranked.update(dict.fromkeys(group, candidates[chosen]))
    return [ranked[query] for query in range(len(among))]


_RECORDS = [
    Method(
        "random", "Random", random, seeded=True, ranks=False, about="Examples drawn at random, anew for each query."
    ),
    Method(
        "fixed",
        "Fixed",
        fixed,
        seeded=True,
        ranks=False,
        shared=True,
        about="One random set of examples, the same for every query.",
    ),
    Method(
        "rices",
        "RICES",
        rices,
        features=("image",),
        order="nearest-last",
        about="The examples whose images are most like the query's.",
    ),
    Method(
        "text",
        "Text",
        text,
        features=("text",),
        order="nearest-last",
        about="The examples whose questions or captions are most like the query's.",
    ),
    Method(
        "mmices",
        "MMICES",
        mmices,
        features=("image", "text"),
        uses_k=True,
        about="Of the K examples most like the query by image, those most like it by text.",
    ),
    Method(
        "text-image",
        "Text-image",
        text_image,
        features=("text", "image"),
        uses_k=True,
        about="Of the K examples most like the query by text, those most like it by image.",
    ),
    Method(
        "weighted",
        "Weighted",
        weighted,
        features=("image", "text"),
        order="nearest-last",
        about="The examples most like the query by a weighted sum of image and text similarity.",
    ),
    Method(
        "mmr",
        "MMR",
        mmr,
        features=("image",),
        uses_k=True,
        order="nearest-last",
        about="Examples like the query by image, and unlike each other.",
    ),
    Method(
        "per-class",
        "Per class",
        per_class,
        seeded=True,
        ranks=False,
        about="A random example of each class, in rounds.",
    ),
    Method(
        "rices-per-class",
        "RICES per class",
        rices_per_class,
        features=("image",),
        order="nearest-last",
        about="The example of each class that is most like the query by image, in rounds.",
    ),
    Method(
        "drafted-answer",
        "Drafted answer",
        by_answer,
        features=("answered",),
        order="nearest-last",
        about="The examples most like the query's question with a first answer by the same model.",
    ),
    Method(
        "oracle-answer",
        "True answer (oracle)",
        by_answer,
        features=("answered",),
        order="nearest-last",
        is_oracle=True,
        about="The examples most like the query's question with its true answer: a bound, not a method.",
    ),
    Method(
        "image-to-text",
        "Image to text",
        image_to_text,
        features=("cross",),
        order="nearest-last",
        about="The examples whose texts best describe the query's image.",
    ),
]
METHODS = {method.name: method for method in _RECORDS}
