"""From the names and files that a user asks for to the cells behind them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mmices.backends.backend import Backend, backend_for
from mmices.cells import Cell, draft_of
from mmices.config.loading import load_config
from mmices.config.schema import Config
from mmices.errors import InputError
from mmices.files import RESULTS
from mmices.results import COMPARISONS, FIGURES, REPORT, TABLES
from mmices.targets.catalogue import declared_targets, find_targets
from mmices.targets.declaration import Target
from mmices.workflow.drawings import DRAWN, files_of
from mmices.workflow.paths import Paths


@dataclass
class Goals:
    targets: list[Target] = field(default_factory=list)  # to draw, and to log
    reported: list[Target] | None = None  # None without a report
    cells: list[Cell] = field(default_factory=list)  # to score
    probed: list[Cell] = field(default_factory=list)
    prompted: list[Cell] = field(default_factory=list)  # of which only the prompts are wanted
    sampled: dict[str, list[Cell]] = field(default_factory=dict)  # for `verify` and `adopt`


def cells_of(targets: Iterable[Target]) -> list[Cell]:
    return list(dict.fromkeys(cell for target in targets for cell in target.cells))


def target_name(asked: str) -> str | None:
    """A name as it is; for the file of a table, a figure, the report or findings, its name; else None."""
    file = Path(asked)
    if file.parts[:1] != (RESULTS.name,) or file == RESULTS:
        return asked
    if file in (REPORT, DRAWN / "report.json"):
        return "report"
    if file.parent in (TABLES, FIGURES, DRAWN / "tables", DRAWN / "figures"):
        return file.stem.removesuffix(COMPARISONS)
    return file.parent.name if file.parent in (RESULTS / "verify", RESULTS / "adopt") else None


def named_goals(paths: Paths, asked: Sequence[str]) -> Goals:
    config = paths.config
    names = [name for name in map(target_name, asked) if name]
    targets = find_targets(config, names)
    figures = [replace(target, layout="curves") for target in targets if target.name in config.experiments]
    for file in map(Path, asked):
        name = target_name(str(file))
        made = [own for target in targets + figures if target.name == name for own in files_of(target)]
        if file.parent in (TABLES, FIGURES) and made and file not in made:
            raise InputError(f"{file} is not made; {name} has {', '.join(map(str, made))}")

    goals = Goals()
    if "verify" in names:
        goals.sampled["verify"] = _cells_to_verify(config, targets)
    if "adopt" in names:
        goals.sampled["adopt"] = _cells_to_sample(config, targets, "adopt")
        return goals  # drawing the targets now would compute the very answers that are to be kept
    goals.targets = targets + figures
    goals.cells = cells_of(target for target in targets if target.needs_scores)
    goals.probed = cells_of(target for target in targets if target.layout == "probe")
    goals.prompted = cells_of(target for target in targets if target.layout == "settings")
    if "report" in names:
        wanted = set(goals.cells)
        goals.reported = [
            target
            for target in declared_targets(config)
            if target.layout == "scores" and all(cell in wanted or paths.is_scored(cell) for cell in target.cells)
        ]
        goals.cells = list(dict.fromkeys(goals.cells + cells_of(goals.reported)))
    return goals


def _cells_to_verify(config: Config, named: list[Target]) -> list[Cell]:
    """Of `verify.targets`, else the targets named with it, else the user's own experiments, else the quickstart."""
    bundled = load_config().experiments
    own = [name for name, experiment in config.experiments.items() if experiment != bundled.get(name)]
    targets = find_targets(config, config.verify.targets or ()) or named or find_targets(config, own or ["quickstart"])
    return _cells_to_sample(config, targets, "verify")


def _can_be_sampled(backend: Backend, purpose: str) -> bool:
    """A served model has no second engine to be verified on."""
    return backend.stored and (backend.on_gpu or purpose != "verify")


def _cells_to_sample(config: Config, targets: list[Target], purpose: str) -> list[Cell]:
    cells = cells_of(target for target in targets if target.needs_scores)
    cells = [cell for cell in cells if _can_be_sampled(backend_for(config.models[cell.model]), purpose)]
    if not cells:
        raise InputError(f"{purpose}: no target that runs a model is named; try `snakemake table1 {purpose}`")
    # Prompts that need drafts would cost a whole pass over the data first, so the drafts' own stand in for them.
    return list(dict.fromkeys(draft_of(cell) or cell for cell in cells))
