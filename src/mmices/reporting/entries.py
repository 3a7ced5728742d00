"""The numbers that a target shows, read from the score files of their cells."""

from dataclasses import dataclass, replace
from operator import eq
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmices.cells import Cell
from mmices.reporting.statistics import Interval, interval
from mmices.results import read_result


@dataclass(frozen=True)
class Entry:
    """A row of a target, with one file per seed."""

    label: Cell
    files: list[Path]
    panel: str = ""
    follows_paper: bool = False


@dataclass(frozen=True)
class Sheaf:
    """A target with its files."""

    name: str
    title: str
    entries: list[Entry]
    baseline: str | None = None


class Result:
    def __init__(self, entry: Entry) -> None:
        self.entry, self.label = entry, entry.label
        tables, facts = zip(*(read_result(file, ["image", "score"]) for file in entry.files), strict=True)
        self.facts: tuple[dict[str, Any], ...] = facts
        self.images: NDArray[np.integer] = tables[0]["image"].to_numpy()
        self.scores: NDArray[np.float64] = np.mean([table["score"].to_numpy() for table in tables], axis=0)
        self.metric: str = facts[0]["metric"]
        self.options = facts[0]["order"], entry.label.k, entry.label.draft_shots
        self.mean = self.average("score")
        self.deviation = stdev(one["score"] for one in facts) if len(facts) > 1 else None
        self.warning: str | None = next((one["warning"] for one in facts if one["warning"]), None)

    def average(self, fact: str) -> float:
        return fmean(one[fact] for one in self.facts)

    def interval(self) -> Interval:
        return interval(self.scores, self.images)

    def against(self, baseline: "Result") -> Interval:
        return interval(self.scores - baseline.scores, self.images)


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
        other if other and other.entry.files != result.entry.files else None
        for result, other in zip(results, found, strict=True)
    ]
