"""How a dataset is scored, settled and tried before any model runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmices.datasets.examples import Examples
from mmices.files import write_record
from mmices.metrics.metrics import METRICS, References, Scorer
from mmices.options.datasets import Downloads


@dataclass(frozen=True)
class Scoring:
    metric: str | None  # None for queries without answers
    downloads: Downloads  # where the metric's own data comes from

    def scorer(self, query_ids: Sequence[str], references: References) -> Scorer | None:
        if self.metric is None:
            return None
        places = [f"query '{name}'" for name in query_ids]
        return METRICS[self.metric].scorer(references, places, self.downloads)


def check_metric(examples: Path, named: str | None, downloads: Downloads, metric: Path) -> None:
    """`named` is the metric that the dataset's config gives, if any."""
    data = Examples(examples)
    references = data.queries["answers"].to_pylist()
    scoring = Scoring((named or data.facts["default_metric"]) if all(references) else None, downloads)
    scoring.scorer(data.queries["id"].to_pylist(), references)
    write_record(metric, scoring)
