"""The metrics. To add one, add its record to `METRICS`. What is slow to import waits inside `prepare`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mmices.errors import InputError
from mmices.metrics.vqa import accuracy, gqa_accuracy, official_accuracy
from mmices.tasks import FEWEST_ANNOTATORS

if TYPE_CHECKING:
    from mmices.options.datasets import Downloads

References = Sequence[Sequence[str]]  # each query's answers
Scorer = Callable[[Sequence[str]], list[float]]  # from one prediction per query to their scores
Prepare = Callable[[References, "Downloads"], Scorer]


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    prepare: Prepare  # loads and checks whatever it needs; it may weigh a query by the whole corpus
    fewest_answers: int = 1
    fewest_queries: int = 1
    programs: Mapping[str, str] = field(default_factory=dict)  # that it runs, each with how to get it
    archives: Callable[["Downloads"], list[str]] = lambda downloads: []  # that it would have to download

    def scorer(self, references: References, places: Sequence[str], downloads: "Downloads") -> Scorer:
        """`places` names each query for error messages."""
        if len(references) < self.fewest_queries:
            raise InputError(
                f"{places[0]}: the metric '{self.name}' weighs each query against the others, "
                f"so it needs at least {self.fewest_queries}"
            )
        for answers, place in zip(references, places, strict=True):
            if len(answers) < self.fewest_answers:
                raise InputError(
                    f"{place} has {len(answers)} answer(s), but the metric '{self.name}' compares with several "
                    f"annotators and needs at least {self.fewest_answers}. Use the metric 'exact'."
                )
        return self.prepare(references, downloads)


def per_query(compare: Callable[[str, Sequence[str]], float]) -> Prepare:
    """For a metric that needs nothing but one prediction and its query's answers."""

    def prepare(references: References, downloads: "Downloads") -> Scorer:
        return lambda predictions: [compare(*pair) for pair in zip(predictions, references, strict=True)]

    return prepare


def _exact(prediction: str, answers: Sequence[str]) -> float:
    from mmices.normalisation import normalise

    found = normalise(prediction)
    return 100.0 if found and found in map(normalise, answers) else 0.0


def _stemmed_accuracy(references: References, downloads: "Downloads") -> Scorer:
    from mmices.metrics.stemming import load_stemmer

    stem = load_stemmer(downloads)
    return per_query(lambda prediction, answers: accuracy(stem(prediction.lower()), answers))(references, downloads)


def _stemmers_archives(downloads: "Downloads") -> list[str]:
    from mmices.metrics.nltk_data import missing_archives

    return missing_archives(downloads)


def _cider(references: References, downloads: "Downloads") -> Scorer:
    from mmices.metrics.cider import cider_scorer

    return cider_scorer(references)


_RECORDS = [
    Metric("vqa", "VQA accuracy", per_query(accuracy), fewest_answers=FEWEST_ANNOTATORS),
    Metric("vqa-official", "Official VQA accuracy", per_query(official_accuracy), fewest_answers=FEWEST_ANNOTATORS),
    Metric("okvqa", "Stemmed VQA accuracy", _stemmed_accuracy, FEWEST_ANNOTATORS, archives=_stemmers_archives),
    Metric("exact", "Exact match", per_query(_exact)),
    Metric("gqa", "GQA accuracy", per_query(gqa_accuracy)),
    Metric("cider", "CIDEr", _cider, fewest_queries=2, programs={"java": "Install any Java runtime, 8 or later."}),
]
METRICS = {metric.name: metric for metric in _RECORDS}
