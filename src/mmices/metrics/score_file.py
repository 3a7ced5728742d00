"""`mmices score`: predictions from anywhere."""

from pathlib import Path
from typing import Any

import numpy as np

from mmices.errors import InputError
from mmices.metrics.choosing import probabilities
from mmices.metrics.metrics import metric_named
from mmices.options.datasets import Downloads
from mmices.records import Record, read_records, require_unique


def score_file(path: Path, metric: str, downloads: Downloads) -> dict[str, Any]:
    records = read_records(path, ["prediction", "answers"])
    require_unique((record.text("id"), record.place) for record in records if record.fields.get("id"))
    # Verbatim: the official scorers give odd references odd scores, and we match them.
    answers = [record.items("answers") or record.texts("answers") for record in records]
    predictions = [record.verbatim("prediction") for record in records]
    record = metric_named(metric, records[0].fields.get("task"))
    if record.reads == "probabilities":
        given: list[Any] = [_probabilities(row) for row in records]
    else:
        given = predictions
    found = record.scorer(answers, [row.place for row in records], downloads)(given)
    statistics = np.array(found, np.float64).reshape(len(records), -1)
    scores = statistics[:, 0].tolist()
    return {
        "score": record.total(statistics),
        "metric": metric,
        "count": len(scores),
        "empty": sum(not text.strip() for text in predictions),
        "scores": scores,
    }


def _probabilities(row: Record) -> dict[str, float]:
    try:
        by_choice = row.fields["log_probabilities"]
        return probabilities(tuple(by_choice), list(map(float, by_choice.values())))
    except (KeyError, TypeError, AttributeError, ValueError):
        raise InputError(f'{row.place}: this metric needs log_probabilities, such as {{"no": -2, "yes": -1}}') from None
