"""The figures."""

import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import ImageOps

from mmices.files import atomic, read_record
from mmices.prompts.prompt import PromptExample
from mmices.reporting.descriptive_tables import choices
from mmices.reporting.entries import Result, read_results
from mmices.reporting.names import metric_label, series_names, subset_notes, written
from mmices.reporting.samples import side_by_side
from mmices.reporting.target_results import TargetResults
from mmices.results import figure_files

# Okabe and Ito's palette, which colour-blind readers can tell apart; the markers serve in greyscale.
_COLOURS = ["#666666", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_MARKERS = "os^DvPX*h"
_USUAL = {"Random": 0, "standard": 0, "RICES": 1, "MMICES": 2}

matplotlib.rcParams.update(
    {
        "font.size": 8,
        "axes.titlesize": 8.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "pdf.fonttype": 42,
        "svg.hashsalt": "mmices",
        "text.parse_math": False,  # a user's $ is a dollar
    }
)


def _save(name: str, figure: Figure) -> None:
    for path in figure_files(name):
        undated = {"CreationDate": None} if path.suffix == ".pdf" else None
        with atomic(path) as partial:
            figure.savefig(partial, format=path.suffix[1:], dpi=220, metadata=undated, bbox_inches="tight")


def _footnote(figure: Figure, notes: Sequence[str]) -> None:
    if notes:
        figure.supxlabel(textwrap.fill(" ".join(notes), int(19 * figure.get_figwidth())), fontsize=6.5, color="#555555")


def _styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The three main methods look the same in every figure."""
    free = cycle(slot for slot in range(72) if slot not in {_USUAL.get(name) for name in names})
    slots = {name: _USUAL[name] if name in _USUAL else next(free) for name in dict.fromkeys(names)}
    return {
        name: {"color": _COLOURS[slot % len(_COLOURS)], "marker": _MARKERS[slot % len(_MARKERS)]}
        for name, slot in slots.items()
    }


def curves(results: Sequence[Result], intervals: bool = False) -> Figure:
    """Score against shots, a panel per model and dataset. Bands are 95% intervals, or else the seeds' deviation."""
    panels: dict[tuple[str, str, str], list[Result]] = {}
    for result in results:
        panels.setdefault((result.label.model, result.label.view.dataset, result.entry.panel), []).append(result)
    models = len({model for model, _, _ in panels})
    per_model = -(-len(panels) // models)
    separate = any(part for _, _, part in panels)
    columns = per_model if per_model > 1 else min(models, 5)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(max(3.6, (2.9 if separate else 2.1) * columns), 2.1 * rows + 0.6), layout="constrained")
    names = dict(zip(results, series_names([result.label for result in results]), strict=True))
    first_axes: dict[str, Any] = {}
    handles = {}
    for number, ((model, dataset, part), shown) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, number + 1, sharey=first_axes.get(dataset))
        first_axes.setdefault(dataset, axes)
        if separate:
            names = dict(zip(shown, series_names([result.label for result in shown]), strict=True))
        shots = sorted({result.label.shots for result in shown})
        for name, style in _styles(list(names.values())).items():
            if line := sorted(
                (result for result in shown if names[result] == name), key=lambda result: result.label.shots
            ):
                x = np.array([shots.index(result.label.shots) for result in line])
                [handles[name]] = axes.plot(
                    x, [result.mean for result in line], markersize=3.5, linewidth=1.2, label=name, **style
                )
                spans = [
                    one.lead.interval()[1:]
                    if intervals
                    else (one.mean - (one.deviation or 0), one.mean + (one.deviation or 0))
                    for one in line
                ]
                wide = x if len(x) > 1 else x + np.array([-0.05, 0.05])
                axes.fill_between(wide, *np.array(spans).T, color=style["color"], alpha=0.15, linewidth=0)
        axes.set(
            title=", ".join(filter(None, [written(model), written(dataset), part])),
            xlabel="Shots",
            xlim=(-0.3, len(shots) - 0.7),
        )
        axes.set_xticks(range(len(shots)), map(str, shots))
        axes.grid(axis="y", linewidth=0.4, alpha=0.5)
        if first_axes[dataset] is axes or number % columns == 0:
            axes.set_ylabel(metric_label(shown[0].metric))
        if separate:
            axes.legend(fontsize=7, loc="upper center", bbox_to_anchor=(0.5, -0.28), ncols=2)
    if not separate:
        across = max(1, int(14 * figure.get_figwidth()) // (6 + max(map(len, handles))))
        figure.legend(handles.values(), handles, loc="outside upper center", ncols=across)
    notes = subset_notes(result.label.view for result in results)
    if intervals or any(result.deviation is not None for result in results):
        notes.append(f"Bands: {'95% intervals over images' if intervals else 'one standard deviation over seeds'}.")
    if any(result.warning for result in results):
        notes.append("Some cells have degenerate output; see the tables.")
    _footnote(figure, notes)
    return figure


def write_curves(target: TargetResults) -> None:
    _save(target.name, curves(read_results(target.entries)))


def write_probe(target: TargetResults) -> None:
    models = list(dict.fromkeys(entry.label.model for entry in target.entries))
    figure = Figure(figsize=(7, 2 * len(models) + 0.6), layout="constrained")
    for model, row in zip(models, figure.subplots(len(models), 2, squeeze=False), strict=True):
        found = {
            written(one.label.view.dataset): read_record(one.files[0], dict)
            for one in target.entries
            if one.label.model == model
        }
        for axes, (quantity, title) in zip(
            row, {"hidden state": "hidden states", "attention": "attention weights"}.items(), strict=True
        ):
            for side, (label, colour) in enumerate(
                {"Demonstrations' images hidden": _COLOURS[1], "Query's image hidden": "#999999"}.items()
            ):
                heights = [values[quantity][side] for values in found.values()]
                axes.bar_label(
                    axes.bar(np.arange(len(found)) + 0.4 * side - 0.2, heights, 0.38, color=colour, label=label),
                    fmt="%.3f",
                    fontsize=6,
                )
            axes.set_xticks(range(len(found)), found)
            axes.set(
                title=f"{written(model)}, {title}", ylabel="Cosine similarity", ylim=(min(0, axes.get_ylim()[0]), 1.1)
            )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    counts = ", ".join(f"{values['queries']:,} of {name}" for name, values in found.items())
    _footnote(
        figure,
        [
            f"Similarity to the unmodified run in the last layer. Queries: {counts}.",
            *subset_notes(one.label.view for one in target.entries),
        ],
    )
    _save(target.name, figure)


def write_choice_pictures(target: TargetResults) -> None:
    queries, source = choices(target, 2)
    rows = [pair for methods in queries for pair in methods.items()]
    columns = target.entries[0].label.demonstrations + 1
    figure = Figure(figsize=(max(4, 1.6 * columns), 1.75 * len(rows) + 0.3), layout="constrained")

    def draw(axes: Any, shown: PromptExample, lines: Sequence[str], colour: str = "black") -> None:
        if shown.images:
            axes.imshow(ImageOps.pad(side_by_side(shown.images, 400), (400, 300), color="white"))
        wrapped = (textwrap.fill(line, 30, max_lines=3, placeholder="...") for line in lines if line)
        axes.set_xlabel("\n".join(wrapped), fontsize=6.5, color=colour)

    for number, (line, (method, sample)) in enumerate(
        zip(figure.subplots(len(rows), columns, squeeze=False), rows, strict=True)
    ):
        for column, axes in enumerate(line, 1):
            axes.set(
                xticks=[],
                yticks=[],
                frame_on=False,
                title="" if number else "Query" if column == columns else f"Demonstration {column}",
            )
        for axes, shown in zip(line, sample.demonstrations, strict=False):
            draw(axes, shown, [shown.question, f"\u2192 {shown.answer}"])
        outcome = [sample.query.question, f"Predicted: {sample.prediction}", f"Expected: {sample.expected}"]
        draw(line[-1], sample.query, outcome, "#00704f" if sample.is_right else "#b04000")
        line[0].set_ylabel(method, fontweight="bold")
    _footnote(figure, [source])
    _save(target.name, figure)
