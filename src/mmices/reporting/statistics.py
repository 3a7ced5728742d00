"""Intervals from a bootstrap over images, since questions on one image are not independent."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtr, stdtrit

RESAMPLES = 2000
FEWEST_IMAGES = 10  # with fewer, resampling them says too little for an interval or a verdict
_AT_ONCE = 50
_MOST_KEPT = 6000  # images; beyond that, the resamples are drawn anew for each score
Floats = NDArray[np.float64]


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def _draw(images: int) -> Iterator[Floats]:
    """Blocks [resamples, images] of how often each image is drawn. Seeded, so that tables are reproducible."""
    rng = np.random.default_rng(0)
    for _ in range(RESAMPLES // _AT_ONCE):
        counts = [np.bincount(rng.integers(images, size=images), minlength=images) for _ in range(_AT_ONCE)]
        yield np.stack(counts).astype(np.float64)


@lru_cache(maxsize=8)
def _drawn_once(images: int) -> list[Floats]:
    return list(_draw(images))


class Bootstrap:
    """Resamples of one set of queries. Two scores on it get the same ones, so their difference is paired."""

    def __init__(self, images: NDArray[np.integer]) -> None:
        self._clusters = np.unique(images, return_inverse=True)[1]
        self.images = int(self._clusters.max()) + 1

    def _counts(self) -> Iterable[Floats]:
        return _drawn_once(self.images) if self.images <= _MOST_KEPT else _draw(self.images)

    def means(self, values: Floats) -> Floats:
        """[resamples]"""
        sums = np.column_stack([np.bincount(self._clusters, values), np.bincount(self._clusters)])
        totals = np.concatenate([counts @ sums for counts in self._counts()])
        return totals[:, 0] / totals[:, 1]

    def scores(self, score: Callable[[Floats], Floats]) -> Floats:
        """`score` takes weights [some resamples, queries]."""
        return np.concatenate([score(counts[:, self._clusters]) for counts in self._counts()])

    def interval(self, estimate: float, resampled: Floats) -> Interval:
        """At 95%. A resample on which the score is undefined is left out."""
        defined = resampled[~np.isnan(resampled)]
        if self.images < FEWEST_IMAGES or not len(defined):
            return Interval(estimate, -np.inf, np.inf)
        # Plain percentiles are too narrow on few images; these are widened as Student's t widens the normal interval.
        tail = ndtr(np.sqrt(self.images / (self.images - 1)) * stdtrit(self.images - 1, 0.025))
        low, high = np.quantile(defined, [tail, 1 - tail]).round(9)
        return Interval(estimate, float(low), float(high))

    def p_value(self, difference: float, resampled: Floats) -> float | None:
        """Two-sided, by Student's t with the resamples' deviation. Their tails alone could not go below 1 in 1,000."""
        defined = resampled[~np.isnan(resampled)]
        if self.images < FEWEST_IMAGES or not len(defined) or np.isnan(difference):
            return None
        if abs(difference) < 1e-9:
            return 1.0
        error = defined.std() * np.sqrt(self.images / (self.images - 1))
        # No evidence is stronger than every image agreeing in sign.
        least = 2.0 ** (1 - min(self.images, 1000))
        return max(least, float(2 * stdtr(self.images - 1, -abs(difference) / max(error, 1e-12))))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false verdict among them all stays below the level that they are held to."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()
