"""The files of a table of scores. Its CSVs are for programs, and hold more than people are shown."""

import math
from typing import Any

from mmices.files import write_text
from mmices.reporting.beside_paper import beside_paper
from mmices.reporting.entries import Measure, Result, order_of
from mmices.reporting.score_tables import ScoreTable
from mmices.reporting.table_files import comma_separated, write_sheet
from mmices.reporting.target_results import TargetResults
from mmices.results import VS_PAPER, comparisons_file, table_files
from mmices.targets.published import KEY_COLUMNS, key_of

_COMPARISON_COLUMNS = (
    *("dataset", "shots", "metric", "model", "method", "other_model", "other_method"),
    *("difference", "low", "high", "p", "p_holm", "significant"),
)


def write_score_table(target: TargetResults) -> None:
    table = ScoreTable(target)
    write_sheet(target.name, table.sheet(), _score_rows(table), table.further())
    write_text(comparisons_file(target.name), comma_separated(_comparison_rows(table)))
    if comparison := beside_paper(table):
        write_sheet(target.name + VS_PAPER, *comparison)
    else:
        for outdated in table_files(target.name + VS_PAPER):
            outdated.unlink(missing_ok=True)


def _defined(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _comparison_rows(table: ScoreTable) -> list[list[object]]:
    rows: list[list[object]] = [list(_COMPARISON_COLUMNS)]
    for (first, second), found in table.comparisons.pairs.items():
        common = first.label.view.dataset, first.label.shots, first.metric
        sides = first.label.model, table.names[first], second.label.model, table.names[second]
        p_values = [value if value is None else f"{value:.3g}" for value in (found.p_value, found.adjusted)]
        rows.append([*common, *sides, *map(_defined, found.difference), *p_values, found.verdict])
    return rows


def _score_rows(table: ScoreTable) -> list[list[object]]:
    """The leading metric on all queries first; then further metrics and parts."""
    rows = [_row(table, result, Measure(result.metric)) for result in table.results]
    rows += [_row(table, result, measure) for result in table.results for measure in list(result.scores)[1:]]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _row(table: ScoreTable, result: Result, measure: Measure) -> dict[str, Any]:
    first = result.facts[0]
    score = result.scores.get(measure)
    other = table.baselines[result]
    tested = table.tested.get(result) if measure == Measure(result.metric) else None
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
        "baseline": other and table.names[other],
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
        "significant": tested.verdict if tested else None,
    }
