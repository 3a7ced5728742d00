"""Intervals from a bootstrap over images, since questions on one image are not independent."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

RESAMPLES = 2000


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


@lru_cache(maxsize=8)
def _resamples(images: int) -> NDArray[np.float64]:
    """[resamples, images]: how often each image is drawn. Seeded, so that tables are reproducible."""
    rng = np.random.default_rng(0)
    return np.stack(
        [np.bincount(rng.integers(images, size=images), minlength=images) for _ in range(RESAMPLES)]
    ).astype(np.float64)


def interval(values: NDArray[np.float64], images: NDArray[np.integer]) -> Interval:
    """The mean of per-query values with its 95% interval. For a paired comparison, pass the differences."""
    clusters = np.unique(images, return_inverse=True)[1]
    count = int(clusters.max()) + 1
    mean = float(values.mean())
    if count < 2:
        return Interval(mean, -np.inf, np.inf)
    totals = _resamples(count) @ np.column_stack([np.bincount(clusters, values), np.bincount(clusters)])
    # Plain percentiles are too narrow on few images; these are widened as Student's t widens the normal interval.
    tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
    low, high = np.quantile(totals[:, 0] / totals[:, 1], [tail, 1 - tail]).round(9)
    return Interval(mean, float(low), float(high))
