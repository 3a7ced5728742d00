"""Macro F1 and ROC AUC. Each has statistics per query, and a function from weighted queries to the score."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from mmices.normalisation import normalise

Floats = NDArray[np.float64]
_NO_CLASS = -1


def label_statistics(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> list[list[float]]:
    """Its own score, the true class and the predicted one. Of several right answers, the one predicted counts."""
    classes: dict[str, int] = {}
    rows = []
    for prediction, answers in zip(predictions, references, strict=True):
        found = normalise(prediction)
        is_right = bool(found) and found in map(normalise, answers)
        truth = classes.setdefault(found if is_right else normalise(answers[0]), len(classes))
        rows.append([100.0 * is_right, truth, classes.setdefault(found, len(classes)) if found else _NO_CLASS])
    return rows


def macro_f1(statistics: Floats, weights: Floats) -> Floats:
    """[queries, 3] and [resamples, queries] to [resamples]. The mean over the classes that are true or predicted."""
    _, truth, predicted = statistics.T.astype(int)
    size = max(truth.max(), predicted.max()) + 1
    scores = []
    for counts in weights:
        hits = np.bincount(truth, counts * (truth == predicted), size)
        mentions = np.bincount(truth, counts, size) + np.bincount(predicted + 1, counts, size + 1)[1:]
        scores.append(100 * np.mean(2 * hits[mentions > 0] / mentions[mentions > 0]))
    return np.array(scores)


def probability_statistics(
    probabilities: Sequence[Mapping[str, float]], references: Sequence[Sequence[str]]
) -> list[list[float]]:
    """Its own score, the true class, and the probability of each class that is some query's answer."""
    classes = {name: number for number, name in enumerate(sorted({answers[0] for answers in references}))}
    return [
        [100 * given.get(answers[0], 0), classes[answers[0]], *(given.get(name, 0) for name in classes)]
        for given, answers in zip(probabilities, references, strict=True)
    ]


def roc_auc(statistics: Floats, weights: Floats) -> Floats:
    """The mean over classes of each against the rest. Not a number where only one class is present."""
    truth = statistics[:, 1].astype(int)
    total = np.zeros(len(weights))
    classes = np.zeros(len(weights))
    for label in np.unique(truth):
        scores = statistics[:, 2 + label]
        positives = np.flatnonzero(truth == label)
        negatives = np.flatnonzero(truth != label)
        negatives = negatives[np.argsort(scores[negatives])]

        # The weight of the negatives below each positive; those that tie with it count half.
        below = np.pad(weights[:, negatives].cumsum(axis=1), ((0, 0), (1, 0)))
        left, right = (np.searchsorted(scores[negatives], scores[positives], side) for side in ("left", "right"))
        wins = (weights[:, positives] * (below[:, left] + below[:, right]) / 2).sum(axis=1)
        pairs = weights[:, positives].sum(axis=1) * below[:, -1]
        total += np.divide(wins, pairs, out=np.zeros_like(wins), where=pairs > 0)
        classes += pairs > 0
    return np.divide(100 * total, classes, out=np.full_like(total, np.nan), where=classes > 0)
