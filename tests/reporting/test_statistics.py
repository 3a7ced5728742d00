import numpy as np
import pytest

from mmices.reporting.statistics import Bootstrap


def interval(values, images):
    bootstrap = Bootstrap(images)
    return bootstrap.interval(values.mean(), bootstrap.means(values))


def coverage(images, clustered, trials=600):
    """Right or wrong answers of two methods. An image's questions share how much the second method helps."""
    rng, covered = np.random.default_rng(images), 0
    for _ in range(trials):
        owners = np.repeat(np.arange(images), rng.integers(1, 10, images))
        helps = rng.uniform(-0.35, 0.45, images)[owners]
        difference = 100.0 * (rng.random(len(owners)) < 0.5 + helps) - 100.0 * (rng.random(len(owners)) < 0.5 - helps)
        found = interval(difference, owners if clustered else np.arange(len(owners)))
        covered += found.low <= 10 <= found.high
    return covered / trials


@pytest.mark.parametrize("images", [12, 50, 300])
def test_the_interval_covers_the_true_difference_95_times_in_100(images):
    assert 0.925 <= coverage(images, clustered=True) <= 0.975


def test_treating_questions_as_independent_would_not():
    assert coverage(20, clustered=False, trials=200) < 0.88


def test_no_difference_and_one_image_support_nothing():
    assert not interval(np.zeros(10), np.arange(10)).excludes_zero
    assert not interval(np.ones(10), np.zeros(10, int)).excludes_zero
    assert interval(np.ones(10), np.arange(10)).excludes_zero
