"""Figures of scores: curves over shots, or points where there is one number of shots."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mmices.grouping import grouped
from mmices.reporting.entries import Result, names_of, order_of, read_results
from mmices.reporting.names import metric_label, subset_notes, written
from mmices.reporting.statistics import FEWEST_IMAGES
from mmices.reporting.style import footnote, save, styles
from mmices.reporting.target_results import TargetResults

_Series = dict[str, list[Result]]  # by name, in the order of their shots


def _errors(results: Sequence[Result], intervals: bool) -> Any:
    """[below or above, results]; not a number where there is none."""
    if not intervals:
        return np.array([[one.deviation or np.nan for one in results]] * 2)
    spans = np.array([one.lead.interval() for one in results])
    errors = np.stack([spans[:, 0] - spans[:, 1], spans[:, 2] - spans[:, 0]])
    return np.where(np.isfinite(errors), errors.clip(0), np.nan)


def _draw_curves(axes: Any, series: _Series, looks: dict[str, Any], shots: list[int], intervals: bool) -> None:
    for number, (name, line) in enumerate(series.items()):
        # Side by side, so that equal scores and their bars do not hide each other.
        shift = (number - (len(series) - 1) / 2) * min(0.07, 0.4 / len(series))
        x = np.array([shots.index(result.label.shots) for result in line]) + shift
        means = [result.mean for result in line]
        axes.errorbar(
            x, means, _errors(line, intervals), markersize=3.5, linewidth=1.2, elinewidth=0.7, label=name, **looks[name]
        )
    axes.set(xlabel="Shots", xlim=(-0.4, len(shots) - 0.6))
    axes.set_xticks(range(len(shots)), map(str, shots))


def _draw_points(axes: Any, series: _Series, looks: dict[str, Any], intervals: bool) -> None:
    for number, (name, line) in enumerate(series.items()):
        axes.errorbar(
            [number], [line[0].mean], _errors(line, intervals), markersize=5, capsize=2, linewidth=1, **looks[name]
        )
    axes.set_xlim(-0.6, len(series) - 0.4)
    axes.set_xticks(range(len(series)), series, rotation=30, ha="right", rotation_mode="anchor")


def _series(results: Sequence[Result], names: dict[Result, str]) -> _Series:
    series: _Series = {names[result]: [] for result in results}
    for result in sorted(results, key=lambda result: result.label.shots):
        series[names[result]].append(result)
    return series


def _common_order(results: Sequence[Result]) -> str | None:
    """If the experiment holds it equal, a note says so once, in place of every name."""
    orders = {result.label.order for result in results if order_of(result.facts[0])}
    return orders.pop() if len(orders) == 1 else None


def _names(results: Sequence[Result]) -> dict[Result, str]:
    order = _common_order(results)
    return {result: name.replace(f", {order}", "") if order else name for result, name in names_of(results).items()}


def scores_figure(results: Sequence[Result], intervals: bool) -> Figure:
    """A panel per model and dataset. Bars are 95% intervals, or else the seeds' deviation."""
    panels = grouped(results, lambda result: (result.label.model, result.label.view.dataset, result.entry.panel))
    models = len({model for model, _, _ in panels})
    per_model = -(-len(panels) // models)
    has_own_legends = any(part for _, _, part in panels)
    columns = min(per_model if per_model > 1 else models, 5)
    rows = -(-len(panels) // columns)
    width = max(3.6, (2.9 if has_own_legends else 2.2) * columns)
    figure = Figure(figsize=(width, 2.2 * rows + 0.6), layout="constrained")

    shots = sorted({result.label.shots for result in results})
    names: dict[Result, str] = {}
    for under_one_legend in panels.values() if has_own_legends else [results]:
        names |= _names(under_one_legend)
    looks = styles(list(names.values()))
    first_axes: dict[str, Any] = {}  # of each dataset, whose panels share a scale
    handles: dict[str, Any] = {}
    for number, ((model, dataset, part), shown) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, number + 1, sharey=first_axes.get(dataset))
        first_axes.setdefault(dataset, axes)
        title = [written(model), written(dataset), part]
        if len(shots) > 1:
            _draw_curves(axes, _series(shown, names), looks, shots, intervals)
        else:
            _draw_points(axes, _series(shown, names), looks, intervals)
            title.append(f"{shots[0]}-shot")
        axes.set_title(textwrap.fill(", ".join(filter(None, title)), 30, break_on_hyphens=False))
        axes.grid(axis="y", linewidth=0.4, alpha=0.5)
        if first_axes[dataset] is axes or number % columns == 0:
            axes.set_ylabel(metric_label(shown[0].metric))
        handles |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        if has_own_legends and len(shots) > 1:
            axes.legend(fontsize=7, loc="upper center", bbox_to_anchor=(0.5, -0.28), ncols=2)
    for dataset, axes in first_axes.items():
        if not any(result.mean for result in results if result.label.view.dataset == dataset):
            axes.set_ylim(-0.05, 1)  # matplotlib would centre the zeros among negative scores
    if handles and not has_own_legends:
        across = max(1, int(14 * width) // (6 + max(map(len, handles))))
        figure.legend(list(handles.values()), list(handles), loc="outside upper center", ncols=across)
    footnote(figure, _notes(results, intervals))
    return figure


def _notes(results: Sequence[Result], intervals: bool) -> list[str]:
    notes = subset_notes(result.label.view for result in results)
    if order := _common_order(results):
        notes.append(f"Ranked demonstrations stand {order}.")
    if intervals:
        is_enough = [result.lead.images >= FEWEST_IMAGES for result in results]
        notes += ["Bars: 95% intervals over images."] if any(is_enough) else []
        notes += [] if all(is_enough) else [f"With fewer than {FEWEST_IMAGES} query images there is no interval."]
    elif any(result.deviation is not None for result in results):
        notes.append("Bars: one standard deviation over seeds.")
    if any(result.warning for result in results):
        notes.append("Some cells have degenerate output; see the tables.")
    return notes


def write_curves(target: TargetResults) -> None:
    """An experiment's figure has intervals; those of the paper have its deviations."""
    if scored := [result for result in read_results(target.entries) if result.metric]:
        figure = scores_figure(scored, intervals=target.is_experiment)
    else:
        figure = Figure(figsize=(3.6, 1))
        figure.text(0.5, 0.5, "These queries have no answers, so there is no score.", ha="center")
    save(target.name, figure)
