"""Selection against brute force in float64, on data full of ties."""

import math
from collections import Counter

import numpy as np
import pytest

import mmices
from mmices.errors import InputError
from mmices.selection import ranking
from mmices.selection.method import Problem
from mmices.selection.methods import METHODS
from mmices.selection.pool import Pool, Space


def choose(method, problem):
    return METHODS[method].choose(problem)


def space(rng, distinct, support, queries):
    vectors = rng.normal(size=(distinct, 12)).astype(np.float32)
    vectors[1::5] = vectors[0:-1:5][: len(vectors[1::5])]  # other images or texts with the very same features
    vectors[2::5] = vectors[0] * (1 + 1e-6 * rng.normal(size=vectors[2::5].shape))  # nearer than float32 can tell
    near = (vectors[rng.integers(distinct, size=queries // 2)] + rng.normal(size=(queries // 2, 12))).astype(np.float32)
    rows = rng.permutation(np.r_[np.arange(distinct), rng.integers(distinct // 4, size=support - distinct)])
    return Space(vectors, rows, near, rng.integers(len(near), size=queries))


def problem(seed, shots=6, k=25, one_per_image=False, weight=0.5):
    rng = np.random.default_rng(seed)
    image, text = space(rng, 80, 300, 24), space(rng, 120, 300, 24)
    forbidden = [np.flatnonzero(image.rows == (query if query % 3 == 0 else -1)) for query in range(24)]
    pool = Pool(image.rows, [f"q{query}" for query in range(24)], forbidden, one_per_image)
    return Problem(pool, shots, {"image": image, "text": text}, k, seed, weight)


def cosine(a, b):
    a, b = a.tolist(), b.tolist()
    return math.fsum(x * y for x, y in zip(a, b, strict=True)) / math.sqrt(
        math.fsum(x * x for x in a) * math.fsum(y * y for y in b)
    )


def brute_force(method, task, query):
    pool = task.pool
    allowed = [row for row in range(len(pool.images)) if row not in pool.forbidden[query]]
    scores = {
        kind: [cosine(one.vectors[row], one.query(query)) for row in one.rows] for kind, one in task.spaces.items()
    }
    scores["both"] = [
        task.weight * a + (1 - task.weight) * b for a, b in zip(scores["image"], scores["text"], strict=True)
    ]

    def rank(rows, kind):
        return sorted(rows, key=lambda row: -scores[kind][row])

    def unit(row):
        return pool.images[row] if pool.one_per_image else row

    def leading(rows):
        seen = set()
        return [row for row in rows if len(seen := seen | {unit(row)}) <= task.k]

    if method == "mmr":
        left, chosen, vectors = leading(rank(allowed, "image")), [], task.image.vectors[task.image.rows]
        while len(chosen) < task.shots:
            gain = {
                row: task.weight * scores["image"][row]
                - (1 - task.weight) * max((cosine(vectors[row], vectors[one]) for one in chosen), default=0)
                for row in left
            }
            chosen.append(max(left, key=gain.get))
            left = [row for row in left if unit(row) != unit(chosen[-1])]
        return chosen
    first, *second = {
        "rices": ["image"],
        "text": ["text"],
        "weighted": ["both"],
        "mmices": ["image", "text"],
        "text-image": ["text", "image"],
    }[method]
    ranked = rank(leading(rank(allowed, first)), *second) if second else rank(allowed, first)
    best = {}
    for row in ranked:
        best.setdefault(unit(row), row)
    return list(best.values())[: task.shots]


@pytest.mark.parametrize("one_per_image", [False, True])
@pytest.mark.parametrize(("seed", "k"), [(0, 25), (1, 6), (2, 1000)])
@pytest.mark.parametrize("method", ["rices", "text", "mmices", "text-image", "weighted"])
def test_equals_brute_force(method, seed, k, one_per_image):
    task = problem(seed, k=k, one_per_image=one_per_image, weight=0.3)
    assert choose(method, task).tolist() == [brute_force(method, task, query) for query in range(24)]


@pytest.mark.parametrize("one_per_image", [False, True])
def test_maximal_marginal_relevance_equals_brute_force(one_per_image):
    task = problem(3, one_per_image=one_per_image, weight=0.6)
    assert choose("mmr", task).tolist() == [brute_force("mmr", task, query) for query in range(24)]
    assert choose("mmr", task).tolist() != choose("rices", task).tolist()


@pytest.mark.parametrize("method", ["random", "fixed", "rices", "text", "mmices", "text-image", "weighted", "mmr"])
def test_fewer_shots_are_a_prefix_and_the_querys_image_is_never_chosen(method):
    many, task = choose(method, problem(0, shots=20)), problem(0, shots=4)
    assert (many[:, :4] == choose(method, task)).all()
    assert all(
        len(set(rows)) == 20 and not set(rows) & set(own) for rows, own in zip(many, task.pool.forbidden, strict=True)
    )


def test_batch_size_and_the_rounding_of_the_product_change_nothing(monkeypatch):
    """Threads and kernels round a float32 product differently. This one is as wrong as they can be."""
    wanted = choose("mmices", problem(0))
    rng, matmul, rounded = np.random.default_rng(0), np.matmul, []

    def rounding(left, right, out):
        matmul(left, right, out=out)
        out += rng.uniform(-2e-6, 2e-6, out.shape).astype(np.float32)
        rounded.append(len(out))
        return out

    monkeypatch.setattr(np, "matmul", rounding)
    monkeypatch.setattr(ranking, "_NEIGHBOURS_AT_ONCE", 100)
    monkeypatch.setattr(ranking, "_SCORES_AT_ONCE", 250)
    assert (choose("mmices", problem(0)) == wanted).all()
    assert len(rounded) > 3


def draw(method, names, seed=0, shots=3):
    nothing = [np.empty(0, np.int64)] * len(names)
    return choose(method, Problem(Pool(np.arange(10), names, nothing), shots, {}, given_seed=seed)).tolist()


def test_random_draws_depend_on_seed_and_query_id_alone_and_are_uniform():
    assert draw("random", ["a", "b"]) == draw("random", ["b", "c", "a"])[::-2]
    assert draw("random", ["a", "b"]) != draw("random", ["a", "b"], seed=1)
    counts = Counter(row for rows in draw("random", [str(query) for query in range(3000)]) for row in rows)
    assert all(abs(counts[row] - 900) < 100 for row in range(10))


def test_fixed_shows_every_query_the_same():
    first, second = draw("fixed", ["a", "b"])
    assert first == second != draw("fixed", ["a"], seed=1)[0]


def test_more_shots_than_examples():
    with pytest.raises(InputError, match="11 shots need 11 support examples, but there are only 10"):
        draw("random", ["a"], shots=11)


def test_the_api_orders_as_the_paper_does_and_skips_the_querys_own_image():
    angles = np.array([0.0, 0.1, 0.2, 0.3, 1.5])
    support = 3 * np.column_stack([np.cos(angles), np.sin(angles)])
    images, texts = (support, support[:1]), (support, support[4:])
    assert mmices.select("rices", 2, images=images).tolist() == [[2, 1]]
    assert mmices.select("rices", 2, images=images, order="nearest-first").tolist() == [[1, 2]]
    assert sorted(mmices.select("rices", 3, images=images, order="shuffled")[0]) == [1, 2, 3]
    assert mmices.select("mmices", 2, images=images, texts=texts, k=3).tolist() == [[3, 2]]
    for options, message in [
        ({}, "needs texts"),
        ({"texts": texts, "k": 1}, "at most k"),
        ({"texts": (support * np.nan, support[:1])}, "finite"),
    ]:
        with pytest.raises(InputError, match=message):
            mmices.select("mmices", 2, images=images, **options)
