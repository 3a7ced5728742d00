"""The numbers that a target shows, read from the score files of their cells."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import eq
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmices.errors import InputError
from mmices.grouping import grouped
from mmices.metrics.metrics import Metric, metric_named
from mmices.reporting.names import series_names
from mmices.reporting.statistics import Bootstrap, Floats, Interval
from mmices.reporting.target_results import Entry
from mmices.results import PART, STATISTICS, read_result


def order_of(facts: dict[str, Any]) -> str | None:
    """Where a finished cell's best demonstration stood; None if they were drawn at random."""
    return facts["order"] if facts["ranked"] else None


class Measure(NamedTuple):
    """One metric, on all queries or on a part of them."""

    metric: str | None
    column: str = ""  # of the breakdown
    value: str = ""

    @property
    def part(self) -> str:
        return f"{self.column}={self.value}" if self.column else ""


class Score:
    """A measure of one result, as the mean over its seeds."""

    def __init__(self, metric: Metric, statistics: list[Floats], images: NDArray[np.integer]) -> None:
        self._metric = metric
        self._statistics = statistics
        self._bootstrap = Bootstrap(images)
        self.queries = len(images)
        self.images = self._bootstrap.images
        totals = [metric.total(one) for one in statistics]
        self.mean = fmean(totals)  # not a number where the metric is undefined, as AUC is on one class
        self.deviation = stdev(totals) if len(totals) > 1 and not np.isnan(self.mean) else None

    @cached_property
    def _resampled(self) -> Floats:
        if self._metric.combine is None:
            return self._bootstrap.means(np.mean([one[:, 0] for one in self._statistics], axis=0))
        return np.mean([self._bootstrap.scores(partial(self._metric.over, one)) for one in self._statistics], axis=0)

    def interval(self) -> Interval:
        return self._bootstrap.interval(self.mean, self._resampled)

    def against(self, other: "Score") -> Interval:
        return self._bootstrap.interval(self.mean - other.mean, self._resampled - other._resampled)

    def p_value(self, other: "Score") -> float | None:
        return self._bootstrap.p_value(self.mean - other.mean, self._resampled - other._resampled)


class Result:
    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.label = entry.label
        self.facts: tuple[dict[str, Any], ...] = tuple(read_result(file, [])[1] for file in entry.files)
        first = self.facts[0]
        self.metric: str | None = first["metric"]  # queries without answers have none
        self.queries: int = first["data"]["queries"]
        self.column = entry.label.model, entry.label.view, entry.label.shots  # in which it competes with others
        self.options = first["order"], entry.label.k, entry.label.draft_shots
        self.mean = self.average("score") if self.metric else np.nan
        self.deviation = stdev(one["score"] for one in self.facts) if len(self.facts) > 1 and self.metric else None
        self.warning: str | None = next((one["warning"] for one in self.facts if one["warning"]), None)

    def average(self, fact: str) -> float:
        return fmean(one[fact] for one in self.facts)

    @cached_property
    def scores(self) -> dict[Measure, Score]:
        """The leading metric on all queries comes first."""
        metrics = list(map(metric_named, self.facts[0]["metrics"]))
        breakdown = self.facts[0]["breakdown"]
        stored = {one: STATISTICS + one.name if one.combine or one is not metrics[0] else "score" for one in metrics}
        columns = ["image", *stored.values(), *(PART + column for column in breakdown)]
        tables = [read_result(file, columns)[0] for file in self.entry.files]
        images = tables[0]["image"].to_numpy()

        parts: dict[tuple[str, str], Any] = {("", ""): slice(None)}
        for column in breakdown:
            values = tables[0][PART + column].to_numpy()
            parts |= {(column, value): np.flatnonzero(values == value) for value in np.unique(values)}
        scores = {}
        for metric, name in stored.items():
            statistics = [_matrix(table[name]) for table in tables]
            for part, rows in parts.items():
                scores[Measure(metric.name, *part)] = Score(metric, [one[rows] for one in statistics], images[rows])
        return scores

    @property
    def lead(self) -> Score:
        return self.scores[Measure(self.metric)]


def _matrix(column: Any) -> Floats:
    """[queries, statistics], from a column of numbers or of lists."""
    values = column.combine_chunks()
    return (values.flatten() if hasattr(values, "flatten") else values).to_numpy().reshape(len(values), -1)


def read_results(entries: list[Entry]) -> list[Result]:
    """For one table or figure, which must not mix a model's precisions."""
    results = list(map(Result, entries))
    for model, dtypes in precisions(results).items():
        if len(dtypes) > 1:
            raise InputError(
                f"{model} has results in {' and in '.join(dtypes)}, which one table must not mix. "
                "Set its dtype to one of them; the answers in that one are kept."
            )
    return results


def precisions(results: list[Result]) -> dict[str, list[str]]:
    found: dict[str, set[str]] = {}
    for result in results:
        for facts in result.facts:
            if dtype := facts["run"].get("dtype"):
                found.setdefault(result.label.model, set()).update(dtype.split(", "))
    return {model: sorted(dtypes) for model, dtypes in found.items()}


def baselines(results: list[Result], method: str | None) -> list[Result | None]:
    """What each result is compared with: a method with the baseline method, and a setting with the standard one."""
    rivals = grouped(results, lambda result: result.column)

    def partner(result: Result) -> Result | None:
        label = result.label
        near = rivals[result.column]
        options = [other for other in near if other.label.method == method and other.label.setting == label.setting]
        if label.method == method and label.setting == "standard":
            return None if options[0] is result else options[0]
        if label.method == method or not options:
            options = [
                other for other in near if other.label == replace(label, setting="standard") and other is not result
            ]
        # Prefer the variant of the baseline that holds the other options equal.
        return max(options, key=lambda other: sum(map(eq, other.options, result.options)), default=None)

    found = map(partner, results)
    return [
        other if other and result.metric and other.entry.files != result.entry.files else None
        for result, other in zip(results, found, strict=True)
    ]


def names_of(results: Sequence[Result]) -> dict[Result, str]:
    """Each one's row or curve, named by what differs among them."""
    return dict(zip(results, series_names([result.label for result in results]), strict=True))
