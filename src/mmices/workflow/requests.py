"""Planning for what a user asks: names of targets, and any file of the pipeline."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmices.cells import Cell
from mmices.config.schema import Config
from mmices.errors import InputError
from mmices.files import WORK
from mmices.results import GENERATIONS, SCORES
from mmices.source import FINGERPRINT_DIGITS
from mmices.targets.catalogue import declared_targets
from mmices.workflow.goals import Goals, named_goals, target_name
from mmices.workflow.paths import DRAWN_LISTS, LOGGED, Paths
from mmices.workflow.plan import Forced, Plan


def make_plan(config: Config, asked: Sequence[str], forced: Forced | None = None) -> Plan:
    """`asked` holds names of targets, and paths of files."""
    paths = Paths(config)
    goals = named_goals(paths, asked)
    for file in asked:
        if target_name(file) is None:
            _add_file(paths, goals, Path(file))
    return Plan(paths, goals, forced or Forced())


def _add_file(paths: Paths, goals: Goals, file: Path) -> None:
    """Finds what a file of the pipeline is for, by naming the files of everything that the config declares."""
    fingerprints = re.findall(rf"(?<=[./])[0-9a-f]{{{FINGERPRINT_DIGITS}}}(?=[./])", file.as_posix())
    if file.parent == WORK / "environments" or file in DRAWN_LISTS.values():
        return
    for name in [*(target.name for target in declared_targets(paths.config)), "all"]:
        try:
            plan = Plan(paths, named_goals(paths, [name]), Forced())
            checks = [plan.gpu_check, *(file for model in plan.models for file in plan.checks(model))]
            downloads = [download for cell in plan.goals.cells for download in paths.downloads(cell.view)]
        except InputError:  # another target's fault
            continue
        if batch := next((batch for batch in plan.batches if batch.file.stem in fingerprints), None):
            goals.cells += batch.cells
            return
        if file.parent == LOGGED and file.stem in plan.tracked:
            goals.targets += plan.goals.targets
            goals.cells += plan.goals.cells
            return
        owners = [paths.owners.get(fingerprint) for fingerprint in fingerprints]
        if cell := next((owner for owner in owners if isinstance(owner, Cell)), None):
            _add_cell(goals, cell, file)
            return
        # A features file ends with the fingerprint of its code, which has no owner.
        if file in checks or file in downloads or (owners and all(owners[:2])):
            return
    raise InputError(f"{file} is not a file that this config makes; `snakemake TARGET --summary` lists those")


def _add_cell(goals: Goals, cell: Cell, file: Path) -> None:
    if file.parent in (SCORES, GENERATIONS):
        goals.cells.append(cell)
    elif file.parts[2] in ("drafts", "draft-features"):
        waiting_for_them = replace(cell, draft_shots=cell.shots, draft_method=cell.method)
        goals.prompted.append(waiting_for_them)
    else:
        goals.prompted.append(cell)
