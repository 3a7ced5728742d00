"""The numbers that a target shows, read from the score files of their cells."""

from dataclasses import replace
from operator import eq
from statistics import fmean, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmices.errors import InputError
from mmices.reporting.statistics import Interval, interval
from mmices.reporting.target_results import Entry
from mmices.results import read_result


def order_of(facts: dict[str, Any]) -> str | None:
    """Where a finished cell's best demonstration stood; None if they were drawn at random."""
    return facts["order"] if facts["ranked"] else None


class Result:
    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.label = entry.label
        tables, facts = zip(*(read_result(file, ["image", "score"]) for file in entry.files), strict=True)
        self.facts: tuple[dict[str, Any], ...] = facts
        self.images: NDArray[np.integer] = tables[0]["image"].to_numpy()
        self.scores: NDArray[np.float64] = np.mean([table["score"].to_numpy() for table in tables], axis=0)
        self.metric: str | None = facts[0]["metric"]
        self.options = facts[0]["order"], entry.label.k, entry.label.draft_shots
        self.mean = self.average("score") if self.metric else np.nan  # queries without answers have no score
        self.deviation = stdev(one["score"] for one in facts) if len(facts) > 1 and self.metric else None
        self.warning: str | None = next((one["warning"] for one in facts if one["warning"]), None)

    def average(self, fact: str) -> float:
        return fmean(one[fact] for one in self.facts)

    def interval(self) -> Interval:
        return interval(self.scores, self.images)

    def against(self, baseline: "Result") -> Interval:
        return interval(self.scores - baseline.scores, self.images)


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
    rivals: dict[tuple[object, ...], list[Result]] = {}
    for result in results:
        rivals.setdefault((result.label.model, result.label.view, result.label.shots), []).append(result)

    def partner(result: Result) -> Result | None:
        label = result.label
        near = rivals[label.model, label.view, label.shots]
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
