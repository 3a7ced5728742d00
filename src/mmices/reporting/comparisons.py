"""Every pair of a target's results that answer the same queries with as many shots, tested together."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from mmices.grouping import grouped
from mmices.reporting.entries import Result
from mmices.reporting.statistics import Interval, holm

LEVEL = 0.05


class Comparison(NamedTuple):
    difference: Interval  # the first less the second
    p_value: float | None  # None with too few images
    adjusted: float | None  # for the number of comparisons

    @property
    def is_significant(self) -> bool:
        return self.adjusted is not None and self.adjusted < LEVEL

    @property
    def verdict(self) -> bool | None:
        return None if self.adjusted is None else self.is_significant

    def reversed(self) -> "Comparison":
        estimate, low, high = self.difference
        return self._replace(difference=Interval(-estimate, -high, -low))


def _pairs(results: Sequence[Result], names: Mapping[Result, str]) -> Iterator[tuple[Result, Result]]:
    """Two methods or settings of one model, or two models under one method."""
    scored = [result for result in results if result.metric]
    alike = grouped(scored, lambda result: (result.label.view, result.label.shots))
    for group in alike.values():
        for earlier, later in combinations(group, 2):
            differs_once = earlier.label.model == later.label.model or names[earlier] == names[later]
            if differs_once and earlier.entry.files != later.entry.files:
                yield later, earlier


class Comparisons:
    """In the leading metric, on all queries."""

    def __init__(self, results: Sequence[Result], names: Mapping[Result, str]) -> None:
        pairs = list(_pairs(results, names))
        # At 0 shots all methods are one cell, so the same two models meet several times.
        cells = {pair: (tuple(pair[0].entry.files), tuple(pair[1].entry.files)) for pair in pairs}
        p_values = {key: first.lead.p_value(second.lead) for (first, second), key in cells.items()}
        tested = {key: value for key, value in p_values.items() if value is not None}
        adjusted = dict(zip(tested, holm(list(tested.values())), strict=True))
        self.count = len(tested)
        self.pairs = {
            (first, second): Comparison(first.lead.against(second.lead), p_values[key], adjusted.get(key))
            for (first, second), key in cells.items()
        }

    def of(self, first: Result, second: Result) -> Comparison:
        return self.pairs[first, second] if (first, second) in self.pairs else self.pairs[second, first].reversed()
