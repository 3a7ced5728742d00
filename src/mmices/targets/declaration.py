"""What a target is, and how a grid of options becomes its rows."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, Literal

from mmices.cells import Cell, View, describe, distinct
from mmices.config.schema import Config, Experiment
from mmices.errors import InputError

MAX_CELLS = 50_000

Layout = Literal["scores", "curves", "choices", "choice-pictures", "settings", "probe", "models", "datasets"]


@dataclass(frozen=True)
class Row:
    """A number that a target shows: the options that label it, and its cells, one per seed that matters."""

    label: Cell
    cells: tuple[Cell, ...]
    panel: str = ""


@dataclass(frozen=True)
class Target:
    name: str
    title: str
    layout: Layout
    rows: tuple[Row, ...]
    baseline: str | None = None  # the method that the others are compared with

    @property
    def cells(self) -> list[Cell]:
        return list(dict.fromkeys(cell for row in self.rows for cell in row.cells))

    @property
    def is_figure(self) -> bool:
        return self.layout in ("curves", "probe", "choice-pictures")

    @property
    def needs_scores(self) -> bool:
        return self.layout in ("scores", "curves", "choices", "choice-pictures")


def grid(config: Config, experiment: Experiment, panel: str = "") -> tuple[Row, ...]:
    """Every combination of an experiment's options that exists."""
    e = experiment
    axes: tuple[tuple[Any, ...], ...] = (
        e.models,
        e.datasets,
        e.methods,
        e.settings,
        e.k,
        e.draft_shots,
        e.order or (None,),
        e.shots,
    )
    if (size := prod(map(len, axes)) * len(e.seeds)) > MAX_CELLS:
        raise InputError(f"its grid has {size:,} combinations, over the limit of {MAX_CELLS:,}; split it")
    rows = {}
    for model, dataset, method, setting, k, draft_shots, order, shots in product(*axes):
        if setting == "random-question" and config.datasets[dataset].task == "caption":
            continue
        view = View(dataset, e.max_queries, e.max_support)
        label = describe(
            config, Cell(model, view, method, shots, setting, None, k, order, e.one_per_image, draft_shots), e.encoders
        )
        rows[label] = Row(label, tuple(dict.fromkeys(distinct(config, label, seed) for seed in e.seeds)), panel)
    return tuple(rows.values())


def experiment_target(config: Config, name: str) -> Target:
    experiment = config.experiments[name]
    try:
        rows = grid(config, experiment)
    except InputError as error:
        raise InputError(f"experiments.{name}: {error}") from None
    if not rows:
        raise InputError(f"experiments.{name}: random-question does not apply to captioning, so no cell is left")
    baseline = experiment.baseline or ("random" if "random" in experiment.methods else experiment.methods[0])
    return Target(name, name, "scores", rows, baseline)
