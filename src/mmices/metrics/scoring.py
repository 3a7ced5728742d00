"""How a dataset is scored, settled and tried before any model runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmices.datasets.examples import COLUMN, Examples
from mmices.errors import InputError, require_known
from mmices.files import write_record
from mmices.metrics.metrics import Metric, References, Scorer, metric_named
from mmices.options.datasets import DatasetOptions, Downloads
from mmices.records import spellings


@dataclass(frozen=True)
class Scoring:
    metrics: list[str]  # the first leads; none for queries without answers
    downloads: Downloads  # where a metric's own data comes from
    parts: dict[str, str]  # by the name of each column of the breakdown, its name in the examples table
    per_token: bool  # whether a choice's log-probability is divided by its length
    benchmark_task: str | None

    def scorers(self, query_ids: Sequence[str], references: References) -> list[tuple[Metric, Scorer]]:
        places = [f"query '{name}'" for name in query_ids]
        metrics = [metric_named(name, self.benchmark_task) for name in self.metrics]
        return [(metric, metric.scorer(references, places, self.downloads)) for metric in metrics]


def check_metric(examples: Path, dataset: DatasetOptions, downloads: Downloads, metric: Path) -> None:
    data = Examples(examples)
    references = data.queries["answers"].to_pylist()
    names = list(dataset.metric or [data.facts["default_metric"]]) if all(references) else []
    for name in names:
        if metric_named(name).reads == "probabilities" and not data.choices:
            raise InputError(f"the metric '{name}' needs `task: choice`, with the same choices for every row")
    parts = {name: _column(name, data) for name in dataset.breakdown or ()}
    per_token = getattr(dataset, "length", None) == "mean"
    scoring = Scoring(names, downloads, parts, per_token, data.facts["benchmark_task"])
    scoring.scorers(data.queries["id"].to_pylist(), references)
    write_record(metric, scoring)


def _column(name: str, data: Examples) -> str:
    known = {"question": "question", "answers": "answers", "label": "answers"}
    known |= {"group": "group"} if data.facts["groups"] else {}
    known |= {own: COLUMN + own for own in data.own_columns}
    found = [known[spelling] for spelling in spellings(name) if spelling in known]
    return found[0] if found else known[require_known(name, known, "breakdown")]
