"""The metrics. To add one, add its record to `METRICS`. What is slow to import waits inside `prepare`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from pkgutil import resolve_name
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal

from mmices.errors import InputError
from mmices.metrics import vl_icl
from mmices.metrics.vqa import accuracy, gqa_accuracy, official_accuracy
from mmices.tasks import FEWEST_ANNOTATORS
from mmices.user_code import blamed_on, load_function

if TYPE_CHECKING:
    from mmices.options.datasets import Downloads

References = Sequence[Sequence[str]]  # each query's answers
# From one prediction per query to their scores. For a corpus metric, to their statistics, each led by a score.
Scorer = Callable[[Sequence[Any]], list[Any]]
Prepare = Callable[[References, "Downloads"], Scorer]


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    label: str
    prepare: Prepare  # loads and checks whatever it needs; it may weigh a query by the whole corpus
    fewest_answers: int = 1
    fewest_queries: int = 1
    programs: Mapping[str, str] = field(default_factory=dict)  # that it runs, each with how to get it
    archives: Callable[["Downloads"], list[str]] = lambda downloads: []  # that it would have to download
    reads: Literal["predictions", "generations", "probabilities"] = "predictions"  # the last are by choice
    # For a corpus metric, `module:function` from statistics [queries, n] and weights [resamples, queries] to scores.
    combine: str | None = None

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

    def over(self, statistics: Any, weights: Any) -> Any:
        """The score of each weighting of the queries: [queries, n] and [resamples, queries] to [resamples]."""
        if self.combine:
            return resolve_name(self.combine)(statistics, weights)
        return weights @ statistics[:, 0] / weights.sum(axis=1)

    def total(self, statistics: Any) -> float:
        import numpy as np

        return (
            float(self.over(statistics, np.ones((1, len(statistics))))[0]) if self.combine else fmean(statistics[:, 0])
        )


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


def _token_f1(prediction: str, answers: Sequence[str]) -> float:
    from mmices.normalisation import words_of

    found = Counter(words_of(prediction))
    wanted = [Counter(words_of(answer)) for answer in answers]
    return max(200 * (found & words).total() / max(1, found.total() + words.total()) for words in wanted)


def _captions() -> Any:
    from mmices.metrics import captions

    return captions


def _classification() -> Any:
    from mmices.metrics import classification

    return classification


def _labels(references: References, downloads: "Downloads") -> Scorer:
    return lambda predictions: _classification().label_statistics(predictions, references)


def _probabilities(references: References, downloads: "Downloads") -> Scorer:
    if len({answers[0] for answers in references}) < 2:
        raise InputError(f"the metric 'auc' needs queries of two classes, and all of these are '{references[0][0]}'")
    return lambda probabilities: _classification().probability_statistics(probabilities, references)


def _by_function(function: str) -> Prepare:
    def prepare(references: References, downloads: "Downloads") -> Scorer:
        own = load_function(function)

        def compare(prediction: str, answers: Sequence[str]) -> float:
            given = f"the prediction {prediction[:60]!r} and the answers {str(list(answers))[:60]}"
            with blamed_on(function, f"{function} failed on {given}"):
                score = own(prediction, list(answers))
            if isinstance(score, bool) or not isinstance(score, Real) or not 0 <= float(score) <= 100:
                raise InputError(f"{function} returned {score!r} for {given}; return a number from 0 to 100")
            return float(score)

        compare(references[0][0], references[0])  # so that a fault shows before any model runs
        return per_query(compare)(references, downloads)

    return prepare


_JAVA = {"java": "Install any Java runtime, 8 or later."}
_RECORDS = [
    Metric("vqa", "VQA accuracy", per_query(accuracy), fewest_answers=FEWEST_ANNOTATORS),
    Metric("vqa-official", "Official VQA accuracy", per_query(official_accuracy), fewest_answers=FEWEST_ANNOTATORS),
    Metric("okvqa", "Stemmed VQA accuracy", _stemmed_accuracy, FEWEST_ANNOTATORS, archives=_stemmers_archives),
    Metric("exact", "Exact match", per_query(_exact)),
    Metric("gqa", "GQA accuracy", per_query(gqa_accuracy)),
    Metric("accuracy", "Accuracy", per_query(lambda prediction, answers: 100.0 * (prediction in answers))),
    Metric("f1", "Token F1", per_query(_token_f1)),
    Metric("macro-f1", "Macro F1", _labels, combine="mmices.metrics.classification:macro_f1"),
    Metric("auc", "ROC AUC", _probabilities, reads="probabilities", combine="mmices.metrics.classification:roc_auc"),
    Metric(
        "cider", "CIDEr", lambda references, _: _captions().cider_scorer(references), fewest_queries=2, programs=_JAVA
    ),
    Metric(
        "bleu4",
        "BLEU-4",
        lambda references, _: _captions().bleu_statistics(references),
        programs=_JAVA,
        combine="mmices.metrics.captions:corpus_bleu",
    ),
    Metric("rouge-l", "ROUGE-L", lambda references, _: _captions().rouge_scorer(references), programs=_JAVA),
    Metric("vl-icl", "VL-ICL accuracy", per_query(partial(vl_icl.accuracy, None)), reads="generations"),
]
METRICS = {metric.name: metric for metric in _RECORDS}


def metric_named(name: str, benchmark_task: str | None = None) -> Metric:
    """A built-in one, or a user's function. VL-ICL's rule depends on its task."""
    if ":" in name:
        return Metric(name, name.rpartition(":")[2], _by_function(name))
    if name == "vl-icl":
        return replace(METRICS[name], prepare=per_query(partial(vl_icl.accuracy, benchmark_task)))
    return METRICS[name]
