"""Tables of scores by shots: our own, and ours beside the paper's."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from mmices.files import write_text
from mmices.reporting.comparisons import LEVEL, Comparisons
from mmices.reporting.entries import Measure, Result, baselines, names_of, order_of, read_results
from mmices.reporting.names import counted, listed, metric_label, subset_notes, written
from mmices.reporting.notes import caveats, describe
from mmices.reporting.sheets import Box, Sheet, comma_separated, write_sheet
from mmices.reporting.statistics import FEWEST_IMAGES, Interval
from mmices.reporting.target_results import TargetResults
from mmices.results import comparisons_file, table_files
from mmices.targets.published import KEY_COLUMNS, is_full_size, key_of, printed

_COMPARISON_COLUMNS = (
    *("dataset", "shots", "metric", "model", "method", "other_model", "other_method"),
    *("difference", "low", "high", "p", "p_holm", "significant"),
)


def _pivot(
    title: str, results: Sequence[Result], box: Callable[[Result], Box], notes: list[str], part: str = ""
) -> Sheet:
    """A block per model and dataset, a row per method, a column per shot count. `part` follows the dataset's name."""
    shots = sorted({result.label.shots for result in results})
    blocks: dict[tuple[str, str], dict[str, dict[int, Box]]] = {}
    for result, series in names_of(results).items():
        dataset = ", ".join(filter(None, [written(result.label.view.dataset), part]))
        block = blocks.setdefault((written(result.label.model), dataset), {})
        block.setdefault(series, {})[result.label.shots] = box(result)
    rows = [
        [
            [
                *(Box("" if number else name) for name in names),
                Box(series),
                *(boxes.get(count, Box("")) for count in shots),
            ]
            for number, (series, boxes) in enumerate(block.items())
        ]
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


def written_difference(difference: Interval) -> str:
    estimate, low, high = (round(value, 2) + 0 for value in difference)
    return f"{estimate:+.2f} [{low:+.2f}, {high:+.2f}]" if math.isfinite(low) else f"{estimate:+.2f}"


def _defined(value: float | None) -> float | None:
    return value if value is None or math.isfinite(value) else None


class ScoreTable:
    def __init__(self, target: TargetResults) -> None:
        self.target = target
        self.results = read_results(target.entries)
        self._baselines = dict(zip(self.results, baselines(self.results, target.baseline), strict=True))
        self.names = names_of(self.results)
        self.comparisons = Comparisons(self.results, self.names)
        self._differences = {one: self.comparisons.of(one, other) for one, other in self._baselines.items() if other}
        self.title = target.title
        if target.is_experiment:
            models = listed(written(result.label.model) for result in self.results)
            self.title = f"{models} on {listed(written(result.label.view.dataset) for result in self.results)}"

    def _marks(self, result: Result) -> str:
        is_significant = result in self._differences and self._differences[result].is_significant
        return ("*" if is_significant else "") + ("‡" if result.warning else "")

    def _best(self) -> set[Result]:
        """Of each model, dataset and shot count, unless all are equal. An oracle does not compete."""
        columns: dict[object, dict[Result, float]] = {}
        for result in self.results:
            if result.metric and not result.facts[0]["oracle"]:
                label = result.label
                columns.setdefault((label.model, label.view, label.shots), {})[result] = round(result.mean, 2)
        return {
            result
            for means in columns.values()
            for result, mean in means.items()
            if min(means.values()) < mean == max(means.values())
        }

    def sheet(self) -> Sheet:
        best = self._best()

        def box(result: Result) -> Box:
            if result.metric is None:
                return Box("no score")
            deviation = "" if result.deviation is None else f" ± {result.deviation:.2f}"
            return Box(f"{result.mean:.2f}{deviation}", result in best, marks=self._marks(result))

        notes = describe(self.results)
        notes += ["Bold is the best of a model on a dataset at that number of shots."] if best else []
        return _pivot(self.title, self.results, box, notes + self._verdict_notes() + caveats(self.results))

    def further(self) -> list[Sheet]:
        """One for each further metric, and one for each column of a breakdown, in the leading metric."""
        by_title: dict[str, dict[Measure, list[Result]]] = {}
        for result in self.results:
            for measure in result.scores:
                if (measure.metric == result.metric) == bool(measure.column):
                    title = " by ".join(filter(None, [metric_label(measure.metric), measure.column]))
                    by_title.setdefault(title, {}).setdefault(measure, []).append(result)
        sheets = []
        for title, measures in by_title.items():
            notes = ["In brackets, the 95% interval over images; a part's number of queries follows its name."]
            notes = (
                notes if any(measure.column for measure in measures) else ["In brackets, the 95% interval over images."]
            )
            parts = [
                _pivot(f"{self.title}: {title}", self.results, partial(_measured, measure), notes, part)
                for measure, results in measures.items()
                for part in [measure.column and f"{measure.value or 'empty'} ({results[0].scores[measure].queries:,})"]
            ]
            blocks = [
                block for one in parts for block in one.blocks if any(box.text for row in block for box in row[3:])
            ]
            sheets.append(replace(parts[0], blocks=blocks))
        return sheets

    def differences(self) -> Sheet | None:
        """Each paired difference from the baseline."""
        if not self._differences:
            return None

        def box(result: Result) -> Box:
            return Box(written_difference(self._differences[result].difference), marks=self._marks(result))

        notes = [f"Paired differences from {self._compared()}. In brackets, each one's own 95% interval over images."]
        notes += self._verdict_notes() + subset_notes(result.label.view for result in self.results)
        return _pivot(f"{self.title}: differences", list(self._differences), box, notes)

    def copying(self) -> Sheet:
        def box(result: Result) -> Box:
            return Box(f"{result.average('copied'):.0f}% / {result.average('copied_last'):.0f}%")

        notes = ["The share of predictions that equal the answer of any demonstration / of the last one."]
        return _pivot(f"{self.title}: copied answers", self.results, box, notes)

    def _compared(self) -> str:
        return " or ".join(dict.fromkeys(self.names[other] for other in self._baselines.values() if other))

    def _verdict_notes(self) -> list[str]:
        found = self._differences.values()
        among = counted(self.comparisons.count, "comparison")
        test = f"p < {LEVEL} in a paired test over images, with Holm's correction for {among}"
        notes = []
        if any(one.is_significant for one in found):
            notes.append(f"* Differs from {self._compared()}: {test}.")
        elif any(one.adjusted is not None for one in found):
            notes.append(f"No difference from {self._compared()} is significant ({test}).")
        if few := [written(one.label.view.dataset) for one, test in self._differences.items() if test.adjusted is None]:
            notes.append(f"{listed(few)}: fewer than {FEWEST_IMAGES} query images, too few to test any difference.")
        return notes

    def comparison_rows(self) -> list[list[object]]:
        rows: list[list[object]] = [list(_COMPARISON_COLUMNS)]
        for (first, second), found in self.comparisons.pairs.items():
            label = first.label
            sides = (label.model, self.names[first], second.label.model, self.names[second])
            p_values = [value if value is None else f"{value:.3g}" for value in (found.p_value, found.adjusted)]
            verdict = None if found.adjusted is None else found.is_significant
            rows.append(
                [
                    label.view.dataset,
                    label.shots,
                    first.metric,
                    *sides,
                    *map(_defined, found.difference),
                    *p_values,
                    verdict,
                ]
            )
        return rows

    def data(self) -> list[list[object]]:
        """The leading metric on all queries first; then further metrics and parts."""
        rows = [self._row(result, Measure(result.metric)) for result in self.results]
        rows += [self._row(result, measure) for result in self.results for measure in list(result.scores)[1:]]
        return [list(rows[0]), *(list(row.values()) for row in rows)]

    def _row(self, result: Result, measure: Measure) -> dict[str, Any]:
        first = result.facts[0]
        score = result.scores.get(measure)
        other = self._baselines[result]
        tested = self._differences.get(result) if measure == Measure(result.metric) else None
        mean, low, high = map(_defined, score.interval()) if score else (None,) * 3
        difference = map(_defined, score.against(other.scores[measure])) if score and other else (None,) * 3
        return dict(zip(KEY_COLUMNS, key_of(result.label), strict=True)) | {
            "mean": mean,
            "std": score and score.deviation,
            "order": order_of(first),
            "one_per_image": result.label.one_per_image,
            "metric": measure.metric,
            "seeds": len(result.facts),
            "queries": score.queries if score else result.queries,
            "subset": result.label.view.subset,
            "baseline": other and self.names[other],
            **dict(zip(("difference", "difference_low", "difference_high"), difference, strict=True)),
            **{fact: result.average(fact) for fact in ("copied", "copied_last", "changed", "empty", "dropped")},
            "warning": result.warning,
            "truncated": result.average("truncated"),
            "dtype": first["run"].get("dtype"),
            "part": measure.part,
            "low": low,
            "high": high,
            "answer_by": first["run"]["answer_by"],
            "unmatched": result.average("unmatched"),
            "refused": result.average("refused"),
            "oracle": first["oracle"],
            "distinct_images": result.average("distinct_images"),
            "significant": tested.is_significant if tested and tested.adjusted is not None else None,
        }

    def beside_paper(self) -> tuple[Sheet, list[list[object]]] | None:
        """Only the cells whose model, data and protocol are the paper's."""
        theirs = {}
        for result in self.results:
            tables = printed().get(key_of(result.label))
            if tables and result.entry.follows_paper and all(map(is_full_size, result.facts)):
                fullest = max(tables.values(), key=lambda row: (bool(row["std"]), int(row["table"])))
                theirs[result] = tables.get(self.target.name, fullest)
        if not theirs:
            return None

        def box(result: Result) -> Box:
            paper = float(theirs[result]["mean"])
            return Box(f"{result.mean:.2f} / {paper:.2f} ({result.mean - paper:+.2f})")

        notes = ["Ours / as printed by Chen et al. (the difference)."]
        notes += ["397.84 is a misprint in the paper." for row in theirs.values() if row["mean"] == "397.84"]
        data: list[list[object]] = [
            [*KEY_COLUMNS, "mean", "std", "paper_table", "paper_mean", "paper_std", "difference"]
        ]
        data += [
            [
                *key_of(result.label),
                result.mean,
                result.deviation,
                row["table"],
                row["mean"],
                row["std"],
                result.mean - float(row["mean"]),
            ]
            for result, row in theirs.items()
        ]
        return _pivot(f"{self.title}: ours and the paper's", list(theirs), box, notes), data


def write_score_table(target: TargetResults) -> None:
    table = ScoreTable(target)
    write_sheet(target.name, table.sheet(), table.data(), table.further())
    write_text(comparisons_file(target.name), comma_separated(table.comparison_rows()))
    if comparison := table.beside_paper():
        write_sheet(f"{target.name}.vs-paper", *comparison)
    else:
        for outdated in table_files(f"{target.name}.vs-paper"):
            outdated.unlink(missing_ok=True)
