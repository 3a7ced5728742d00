import numpy as np
import pytest
from scipy.stats import ttest_1samp

from mmices.reporting.statistics import Bootstrap, holm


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


def p_value(values, images):
    bootstrap = Bootstrap(images)
    return bootstrap.p_value(values.mean(), bootstrap.means(values))


def test_no_difference_and_few_images_support_nothing():
    assert p_value(np.zeros(10), np.arange(10)) == 1
    assert p_value(np.ones(10), np.arange(10)) == 2 / 2**10
    assert p_value(np.ones(18), np.arange(18) // 2) is None
    assert not np.isfinite(interval(np.ones(18), np.arange(18) // 2).low)


def test_with_one_question_an_image_the_test_is_students():
    values = np.random.default_rng(0).normal(0.3, 1, 40)
    assert p_value(values, np.arange(40)) == pytest.approx(ttest_1samp(values, 0).pvalue, rel=0.2)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])
