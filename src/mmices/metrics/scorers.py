"""The metrics behind one interface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mmices.config.datasets import Downloads, Metric
from mmices.errors import InputError
from mmices.metrics.vqa import accuracy, exact, official_accuracy
from mmices.tasks import Task

Scorer = Callable[[Sequence[str]], list[float]]
_FEWEST_ANNOTATORS = 4  # with fewer, leaving one out never leaves the three that full marks need


@dataclass(frozen=True)
class Scoring:
    """A dataset's metric, if it names one, and where the metric's own data would be downloaded to."""

    metric: Metric | None
    downloads: Downloads


def default_metric(task: Task, answers: Sequence[Sequence[str]]) -> Metric:
    if task == "caption":
        return "cider"
    return "vqa" if all(len(given) >= _FEWEST_ANNOTATORS for given in answers) else "exact"


def scorer(metric: Metric, answers: Sequence[Sequence[str]], places: Sequence[str], downloads: Downloads) -> Scorer:
    """A function from one prediction per query to their scores. Whatever the metric needs is checked here."""
    if metric == "cider":
        from mmices.metrics.cider import cider_scorer

        if len(answers) < 2:
            raise InputError(f"{places[0]}: cider weighs words by how many images share them, so it needs at least two")
        return cider_scorer(answers)
    for given, place in zip(answers, places, strict=True):
        if metric != "exact" and len(given) < _FEWEST_ANNOTATORS:
            raise InputError(
                f"{place} has {len(given)} answer(s), but the metric '{metric}' compares with several annotators "
                f"and needs at least {_FEWEST_ANNOTATORS}. Use the metric 'exact'."
            )
    stem: Callable[[str], str] = str
    if metric == "okvqa":
        from mmices.metrics.stemming import load_stemmer

        stem = load_stemmer(downloads)
    compare = {"exact": exact, "vqa-official": official_accuracy}.get(metric, accuracy)
    return lambda predictions: [compare(stem(text), given) for text, given in zip(predictions, answers, strict=True)]
