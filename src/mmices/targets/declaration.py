"""What a target is, and how a grid of options becomes its rows."""

from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any, Literal

from mmices.cells import Cell, View
from mmices.config.schema import Config, Encoders, Experiment
from mmices.errors import InputError
from mmices.features.modalities import ENCODER_OF
from mmices.models.family import family_of
from mmices.prompts.settings import setting_of
from mmices.selection.configured import method_of
from mmices.selection.methods import METHODS
from mmices.tasks import TASKS, Task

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


def task_of(config: Config, dataset: str) -> Task:
    return TASKS[config.datasets[dataset].task]


def grid(config: Config, experiment: Experiment, panel: str = "") -> tuple[Row, ...]:
    """Every combination of an experiment's options that exists."""
    axes: tuple[tuple[Any, ...], ...] = (
        experiment.models,
        experiment.datasets,
        experiment.methods,
        experiment.settings,
        experiment.k,
        experiment.draft_shots or (None,),
        experiment.order or (None,),
        experiment.shots,
    )
    if (size := prod(map(len, axes)) * len(experiment.seeds)) > MAX_CELLS:
        raise InputError(f"its grid has {size:,} combinations, over the limit of {MAX_CELLS:,}; split it")
    rows = {}
    for model, dataset, method, setting, k, draft_shots, order, shots in product(*axes):
        if setting_of(setting, config.settings).needs_question and not task_of(config, dataset).has_question:
            continue
        view = View(dataset, experiment.max_queries, experiment.max_support)
        asked = Cell(model, view, method, shots, setting, None, k, order, experiment.one_per_image, draft_shots)
        label = _label(config, replace(asked, own_image=experiment.own_image == "allow"), experiment.encoders)
        if label.zero_shot_demonstrations == 0 and family_of(config.models[model]).needs_demonstrations:
            continue
        cells = dict.fromkeys(_cell(config, label, seed) for seed in experiment.seeds)
        rows[label] = Row(label, tuple(cells), panel)
    return tuple(rows.values())


def _label(config: Config, asked: Cell, encoders: Encoders) -> Cell:
    """With the options that its method lacks removed, and those that the method fixes filled in."""
    options = config.methods[asked.method]
    method = method_of(options)
    drafting = method.drafting(task_of(config, asked.view.dataset))
    draft_shots = drafting.shots if drafting and asked.draft_shots is None else asked.draft_shots
    features = (*method.features, *(METHODS[drafting.method].features if drafting else ()))
    by_image, by_text = (encoder in map(ENCODER_OF.__getitem__, features) for encoder in ("image", "text"))
    at_zero_shots = asked.shots == 0 or (drafting is not None and draft_shots == 0)
    dataset = config.datasets[asked.view.dataset]
    imageless = config.models[asked.model].zero_shot_demonstrations if dataset.has_imageless_demonstrations else 0
    return replace(
        asked,
        zero_shot_demonstrations=imageless if at_zero_shots else None,
        per_shot=dataset.per_shot,
        k=asked.k if method.uses_k else None,
        order=(options.order or asked.order) if method.ranks else None,
        one_per_image=asked.one_per_image or options.one_per_image,
        draft_shots=draft_shots if drafting else None,
        draft_method=drafting.method if drafting else None,
        image_encoder=(encoders.image or config.encoders.image) if by_image else None,
        text_encoder=(encoders.text or config.encoders.text) if by_text else None,
    )


def _cell(config: Config, label: Cell, seed: int) -> Cell:
    """What has to be computed for a label: equal outcomes give equal cells."""
    cell = label
    if cell.shots == 0:
        setting = setting_of(cell.setting, config.settings)
        has_effect = setting.query or (cell.demonstrations and not setting.only_demo_images)
        cell = Cell(cell.model, cell.view, "random", 0, cell.setting if has_effect else "standard")
        cell = replace(cell, zero_shot_demonstrations=label.zero_shot_demonstrations)
    if cell.k is not None and cell.k < cell.demonstrations:
        raise InputError(f"{cell.name}: k ({cell.k}) is below the number of shots ({cell.demonstrations})")
    method = method_of(config.methods[cell.method])
    is_drawn = method.seeded and cell.demonstrations > 0
    seeded = is_drawn or cell.order == "shuffled" or setting_of(cell.setting, config.settings).seeded
    return replace(cell, seed=seed if seeded else None, order=None if cell.order == method.order else cell.order)


def experiment_target(config: Config, name: str) -> Target:
    experiment = config.experiments[name]
    try:
        rows = grid(config, experiment)
    except InputError as error:
        raise InputError(f"experiments.{name}: {error}") from None
    if not rows:
        reasons = "a control has no 0-shot score, and a setting that changes questions skips captioning"
        raise InputError(f"experiments.{name}: no cell is left, since {reasons}")
    baseline = experiment.baseline or ("random" if "random" in experiment.methods else experiment.methods[0])
    return Target(name, name, "scores", rows, baseline)
