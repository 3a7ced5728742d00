"""The figures of the probe, and of chosen demonstrations."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import ImageOps

from mmices.files import read_record
from mmices.grouping import grouped
from mmices.prompts.prompt import PromptExample
from mmices.reporting.descriptive_tables import choices
from mmices.reporting.names import subset_notes, written
from mmices.reporting.samples import side_by_side
from mmices.reporting.style import COLOURS, footnote, save
from mmices.reporting.target_results import TargetResults

_QUANTITIES = {"hidden state": "hidden states", "attention": "attention weights"}
_HIDDEN = {"Demonstrations' images hidden": COLOURS[1], "Query's image hidden": "#999999"}


def _draw_similarities(axes: Any, by_dataset: dict[str, list[float]]) -> None:
    """Each dataset has a value for each way of hiding."""
    for side, (label, colour) in enumerate(_HIDDEN.items()):
        places = np.arange(len(by_dataset)) + 0.4 * side - 0.2
        bars = axes.bar(places, [values[side] for values in by_dataset.values()], 0.38, color=colour, label=label)
        axes.bar_label(bars, fmt="%.3f", fontsize=6)
    axes.set_xticks(range(len(by_dataset)), by_dataset)
    axes.set(ylabel="Cosine similarity", ylim=(min(0, axes.get_ylim()[0]), 1.1))


def write_probe(target: TargetResults) -> None:
    by_model = grouped(target.entries, lambda entry: entry.label.model)
    figure = Figure(figsize=(7, 2 * len(by_model) + 0.6), layout="constrained")
    panels = figure.subplots(len(by_model), len(_QUANTITIES), squeeze=False)
    for row, (model, entries) in enumerate(by_model.items()):
        found = {written(one.label.view.dataset): read_record(one.files[0], dict) for one in entries}
        for axes, (quantity, title) in zip(panels[row], _QUANTITIES.items(), strict=True):
            _draw_similarities(axes, {name: values[quantity] for name, values in found.items()})
            axes.set_title(f"{written(model)}, {title}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    counts = ", ".join(f"{values['queries']:,} of {name}" for name, values in found.items())
    notes = [f"Similarity to the unmodified run in the last layer. Queries: {counts}."]
    footnote(figure, notes + subset_notes(one.label.view for one in target.entries))
    save(target.name, figure)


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

    panels = figure.subplots(len(rows), columns, squeeze=False)
    for axes in panels.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
    for column, axes in enumerate(panels[0], 1):
        axes.set_title("Query" if column == columns else f"Demonstration {column}")
    for line, (method, sample) in zip(panels, rows, strict=True):
        for axes, shown in zip(line, sample.demonstrations, strict=False):
            draw(axes, shown, [shown.question, f"\u2192 {shown.answer}"])
        outcome = [sample.query.question, f"Predicted: {sample.prediction}", f"Expected: {sample.expected}"]
        draw(line[-1], sample.query, outcome, "#00704f" if sample.is_right else "#b04000")
        line[0].set_ylabel(method, fontweight="bold")
    footnote(figure, [source, "Green: a score of at least 50; red: any other."])
    save(target.name, figure)
