"""Tables of scores by shots, for people."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mmices.grouping import grouped
from mmices.reporting.comparisons import LEVEL, Comparisons
from mmices.reporting.entries import Measure, Result, baselines, names_of, read_results
from mmices.reporting.names import counted, listed, metric_label, subset_notes, written
from mmices.reporting.notes import caveats, describe
from mmices.reporting.sheets import Box, Sheet
from mmices.reporting.statistics import FEWEST_IMAGES, Interval
from mmices.reporting.target_results import TargetResults


def pivot(
    title: str,
    results: Sequence[Result],
    box: Callable[[Result], Box],
    notes: list[str],
    part: Callable[[Result], str] = lambda result: "",
) -> Sheet:
    """A block per model and dataset, a row per method, a column per shot count. `part` follows the dataset's name."""
    shots = sorted({result.label.shots for result in results})
    blocks: dict[tuple[str, str], dict[str, dict[int, Box]]] = {}
    for result, series in names_of(results).items():
        dataset = ", ".join(filter(None, [written(result.label.view.dataset), part(result)]))
        block = blocks.setdefault((written(result.label.model), dataset), {})
        block.setdefault(series, {})[result.label.shots] = box(result)

    def row(names: Sequence[str], series: str, boxes: dict[int, Box]) -> list[Box]:
        return [*map(Box, names), Box(series), *(boxes.get(count, Box("")) for count in shots)]

    rows = [
        [row(("", "") if number else names, series, boxes) for number, (series, boxes) in enumerate(block.items())]
        for names, block in blocks.items()
    ]
    methods = {result.label.method for result in results}
    only_settings = len(methods) == 1 and len({result.label.setting for result in results}) > 1
    header = ["Model", "Dataset", f"Setting ({written(*methods)})" if only_settings else "Method"]
    return Sheet(title, [*header, *(f"{count}-shot" for count in shots)], rows, 3, notes)


def _measured(measure: Measure, result: Result) -> Box:
    score = result.scores.get(measure)
    if score is None or math.isnan(score.mean):
        return Box("")
    mean, low, high = score.interval()
    return Box(f"{mean:.2f} [{low:.2f}, {high:.2f}]" if math.isfinite(low) else f"{mean:.2f}")


def _part(measure: Measure, result: Result) -> str:
    """Its value in the breakdown's column, and its number of queries."""
    if not measure.column or measure not in result.scores:
        return ""
    return f"{measure.value or 'empty'} ({result.scores[measure].queries:,})"


def written_difference(difference: Interval) -> str:
    estimate, low, high = (round(value, 2) + 0 for value in difference)
    return f"{estimate:+.2f} [{low:+.2f}, {high:+.2f}]" if math.isfinite(low) else f"{estimate:+.2f}"


class ScoreTable:
    def __init__(self, target: TargetResults) -> None:
        self.target = target
        self.results = read_results(target.entries)
        self.baselines = dict(zip(self.results, baselines(self.results, target.baseline), strict=True))
        self.names = names_of(self.results)
        self.comparisons = Comparisons(self.results, self.names)
        self.tested = {one: self.comparisons.of(one, other) for one, other in self.baselines.items() if other}
        self.title = target.title
        if target.is_experiment:
            models = listed(written(result.label.model) for result in self.results)
            self.title = f"{models} on {listed(written(result.label.view.dataset) for result in self.results)}"

    def _marks(self, result: Result) -> str:
        is_significant = result in self.tested and self.tested[result].is_significant
        return ("*" if is_significant else "") + ("‡" if result.warning else "")

    def _best(self) -> set[Result]:
        """Of each model, dataset and shot count, unless all are equal. An oracle does not compete."""
        competing = [result for result in self.results if result.metric and not result.facts[0]["oracle"]]
        best: set[Result] = set()
        for rivals in grouped(competing, lambda result: result.column).values():
            by_mean = grouped(rivals, lambda result: round(result.mean, 2))
            if len(by_mean) > 1:
                best.update(by_mean[max(by_mean)])
        return best

    def sheet(self) -> Sheet:
        best = self._best()

        def box(result: Result) -> Box:
            if result.metric is None:
                return Box("no score")
            deviation = "" if result.deviation is None else f" ± {result.deviation:.2f}"
            return Box(f"{result.mean:.2f}{deviation}", result in best, marks=self._marks(result))

        notes = describe(self.results)
        notes += ["Bold is the best of a model on a dataset at that number of shots."] if best else []
        return pivot(self.title, self.results, box, notes + self._verdict_notes() + caveats(self.results))

    def further(self) -> list[Sheet]:
        """One for each further metric, and one for each column of a breakdown, in the leading metric."""
        # The leading metric is shown for the parts, and the others for all queries.
        measures = dict.fromkeys(
            measure
            for result in self.results
            for measure in result.scores
            if (measure.metric == result.metric) == bool(measure.column)
        )
        sheets = []
        for (metric, column), own in grouped(measures, lambda measure: (measure.metric, measure.column)).items():
            title = f"{self.title}: {metric_label(metric)}" + (f" by {column}" if column else "")
            counts = "; a part's number of queries follows its name" if column else ""
            notes = [f"In brackets, the 95% interval over images{counts}."]
            parts = [pivot(title, self.results, partial(_measured, one), notes, partial(_part, one)) for one in own]
            blocks = [block for part in parts for block in part.blocks]
            filled = [block for block in blocks if any(box.text for row in block for box in row[parts[0].labels :])]
            sheets.append(replace(parts[0], blocks=filled))
        return sheets

    def differences(self) -> Sheet | None:
        """Each paired difference from the baseline."""
        if not self.tested:
            return None

        def box(result: Result) -> Box:
            return Box(written_difference(self.tested[result].difference), marks=self._marks(result))

        notes = [f"Paired differences from {self._compared()}. In brackets, each one's own 95% interval over images."]
        notes += self._verdict_notes() + subset_notes(result.label.view for result in self.results)
        return pivot(f"{self.title}: differences", list(self.tested), box, notes)

    def copying(self) -> Sheet:
        def box(result: Result) -> Box:
            return Box(f"{result.average('copied'):.0f}% / {result.average('copied_last'):.0f}%")

        notes = ["The share of predictions that equal the answer of any demonstration / of the last one."]
        return pivot(f"{self.title}: copied answers", self.results, box, notes)

    def _compared(self) -> str:
        return " or ".join(dict.fromkeys(self.names[other] for other in self.baselines.values() if other))

    def _verdict_notes(self) -> list[str]:
        found = self.tested.values()
        among = counted(self.comparisons.count, "comparison")
        test = f"p < {LEVEL} in a paired test over images, with Holm's correction for {among}"
        notes = []
        if any(one.is_significant for one in found):
            notes.append(f"* Differs from {self._compared()}: {test}.")
        elif any(one.adjusted is not None for one in found):
            notes.append(f"No difference from {self._compared()} is significant ({test}).")
        if few := [written(one.label.view.dataset) for one, test in self.tested.items() if test.adjusted is None]:
            notes.append(f"{listed(few)}: fewer than {FEWEST_IMAGES} query images, too few to test any difference.")
        return notes
