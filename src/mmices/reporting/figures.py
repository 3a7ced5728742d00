"""The figures of the probe, and of chosen demonstrations."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import ImageOps

from mmices.files import read_record
from mmices.prompts.prompt import PromptExample
from mmices.reporting.descriptive_tables import choices
from mmices.reporting.names import subset_notes, written
from mmices.reporting.samples import side_by_side
from mmices.reporting.style import COLOURS, footnote, save
from mmices.reporting.target_results import TargetResults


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
                {"Demonstrations' images hidden": COLOURS[1], "Query's image hidden": "#999999"}.items()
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
    footnote(
        figure,
        [
            f"Similarity to the unmodified run in the last layer. Queries: {counts}.",
            *subset_notes(one.label.view for one in target.entries),
        ],
    )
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
    footnote(figure, [source])
    save(target.name, figure)
