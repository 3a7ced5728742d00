"""Figures of scores: curves over shots, or points where there is one number of shots."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from matplotlib.figure import Figure

from mmices.grouping import grouped
from mmices.reporting.entries import Result, order_of, read_results
from mmices.reporting.names import metric_label, series_names, subset_notes, written
from mmices.reporting.statistics import FEWEST_IMAGES
from mmices.reporting.style import footnote, save, styles
from mmices.reporting.target_results import TargetResults

_Series = dict[str, list[Result]]  # by name, in the order of their shots
_LETTER_INCHES = 0.065
_LINE_INCHES = 0.19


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


def _draw_points(axes: Any, series: _Series, looks: dict[str, Any], lines: list[str], intervals: bool) -> None:
    """One below the other, so that names of any length can be read. `lines` has the names, from the top."""
    for name, [result, *_] in series.items():
        errors = _errors([result], intervals)
        axes.errorbar(result.mean, lines.index(name), xerr=errors, markersize=5, capsize=2, linewidth=1, **looks[name])
    axes.set_ylim(len(lines) - 0.4, -0.6)
    axes.set_yticks(range(len(lines)), lines)


def _series(results: Sequence[Result], names: dict[Result, str]) -> _Series:
    series: _Series = {names[result]: [] for result in results}
    for result in sorted(results, key=lambda result: result.label.shots):
        series[names[result]].append(result)
    return series


def _common_options(results: Sequence[Result]) -> dict[str, str]:
    """The cell's fields that the experiment holds equal, each with the note that replaces it in every name."""
    common: dict[str, str] = {}
    orders = {result.label.order for result in results if order_of(result.facts[0])}
    if len(orders) == 1 and (order := orders.pop()):
        common["order"] = f"Ranked demonstrations stand {order}."
    if all(result.label.one_per_image for result in results):
        common["one_per_image"] = "At most one demonstration per image."
    return common


def _names(results: Sequence[Result]) -> dict[Result, str]:
    unset: dict[str, Any] = dict.fromkeys(_common_options(results))
    labels = [replace(result.label, **unset) for result in results]
    return dict(zip(results, series_names(labels), strict=True))


class _Layout:
    """A panel per model and dataset, and the names of the series in them."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.panels = grouped(results, lambda one: (one.label.model, one.label.view.dataset, one.entry.panel))
        models = len({model for model, _, _ in self.panels})
        per_model = -(-len(self.panels) // models)
        self.columns = min(per_model if per_model > 1 else models, 5)
        self.rows = -(-len(self.panels) // self.columns)
        self.shots = sorted({result.label.shots for result in results})

        self.panels_differ = any(part for _, _, part in self.panels)  # in their series, which each then names itself
        self.names: dict[Result, str] = {}
        for named_together in self.panels.values() if self.panels_differ else [results]:
            self.names |= _names(named_together)
        self.looks = styles(list(self.names.values()))
        self.name_inches = _LETTER_INCHES * max(map(len, self.looks))

    def axes(self, figure: Figure, score_axis: Literal["x", "y"], suffix: str = "") -> Iterator[tuple[Any, _Series]]:
        """Each panel's, titled. Those of one dataset share their scale of scores."""
        first_axes: dict[str, Any] = {}
        for number, ((model, dataset, part), shown) in enumerate(self.panels.items()):
            shared = {f"share{score_axis}": first_axes.get(dataset)}
            axes = figure.add_subplot(self.rows, self.columns, number + 1, **shared)
            first_axes.setdefault(dataset, axes)
            title = ", ".join(filter(None, [written(model), written(dataset), part, suffix]))
            axes.set_title(textwrap.fill(title, 30, break_on_hyphens=False))
            axes.grid(axis=score_axis, linewidth=0.4, alpha=0.5)
            if score_axis == "x" or first_axes[dataset] is axes or number % self.columns == 0:
                axes.set(**{f"{score_axis}label": metric_label(shown[0].metric)})
            yield axes, _series(shown, self.names)

        for dataset, axes in first_axes.items():
            means = {result.mean for result in self.names if result.label.view.dataset == dataset}
            if means in ({0}, {100}):  # matplotlib would centre them among scores that cannot be
                axes.set(**{f"{score_axis}lim": (-4, 104)})


def _curves_figure(layout: _Layout, intervals: bool) -> Figure:
    entry_inches = layout.name_inches + 0.5  # of the legend
    width = max(3.6, entry_inches, (2.9 if layout.panels_differ else 2.2) * layout.columns)
    across = int(width // entry_inches)
    legend_lines = 1 if layout.panels_differ else -(-len(layout.looks) // across)
    figure = Figure(figsize=(width, 2.2 * layout.rows + 0.4 + _LINE_INCHES * legend_lines), layout="constrained")

    handles: dict[str, Any] = {}
    for axes, series in layout.axes(figure, "y"):
        _draw_curves(axes, series, layout.looks, layout.shots, intervals)
        handles |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        if layout.panels_differ:
            axes.legend(fontsize=7, loc="upper center", bbox_to_anchor=(0.5, -0.28), ncols=2)
    if not layout.panels_differ:
        figure.legend(list(handles.values()), list(handles), loc="outside upper center", ncols=across)
    return figure


def _points_figure(layout: _Layout, intervals: bool) -> Figure:
    columns_of_names = layout.columns if layout.panels_differ else 1
    width = 2.2 * layout.columns + columns_of_names * layout.name_inches + 0.3
    height = layout.rows * (0.9 + _LINE_INCHES * len(layout.looks)) + 0.4
    figure = Figure(figsize=(width, height), layout="constrained")

    for axes, series in layout.axes(figure, "x", f"{layout.shots[0]}-shot"):
        _draw_points(axes, series, layout.looks, list(series if layout.panels_differ else layout.looks), intervals)
        axes.tick_params(labelleft=layout.panels_differ or axes.get_subplotspec().is_first_col())
    return figure


def scores_figure(results: Sequence[Result], intervals: bool) -> Figure:
    """Bars are 95% intervals, or else the seeds' deviation."""
    layout = _Layout(results)
    figure = _curves_figure(layout, intervals) if len(layout.shots) > 1 else _points_figure(layout, intervals)
    footnote(figure, _notes(results, intervals))
    return figure


def _notes(results: Sequence[Result], intervals: bool) -> list[str]:
    notes = subset_notes(result.label.view for result in results)
    notes += _common_options(results).values()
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
