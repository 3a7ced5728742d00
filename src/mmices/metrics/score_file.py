"""`mmices score`: predictions from anywhere."""

from pathlib import Path
from statistics import fmean
from typing import Any

from mmices.metrics.metrics import METRICS
from mmices.options.datasets import Downloads
from mmices.records import read_records, require_unique


def score_file(path: Path, metric: str, downloads: Downloads) -> dict[str, Any]:
    records = read_records(path, ["prediction", "answers"])
    require_unique((record.text("id"), record.place) for record in records if record.fields.get("id"))
    # Verbatim: the official scorers give odd references odd scores, and we match them.
    answers = [record.items("answers") or record.texts("answers") for record in records]
    predictions = [record.verbatim("prediction") for record in records]
    scores = METRICS[metric].scorer(answers, [record.place for record in records], downloads)(predictions)
    return {
        "score": fmean(scores),
        "metric": metric,
        "count": len(scores),
        "empty": sum(not text.strip() for text in predictions),
        "scores": scores,
    }
