"""Grouping cells into inference batches."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path

from mmices.backends.backend import backend_for
from mmices.cells import Cell, View
from mmices.devices import visible_gpus
from mmices.errors import DamagedFile
from mmices.files import read_record
from mmices.grouping import grouped
from mmices.inference.batch import Batch, BatchCell
from mmices.prompts.order import PromptSet
from mmices.workflow.estimates import inference_minutes
from mmices.workflow.paths import Paths

MAX_SHARDS = 64
_LOADING_MINUTES = 0.25  # a share of the work that is shorter than loading the model does not pay


@dataclass(frozen=True, eq=False)
class PlannedBatch:
    """The cells of a batch that this run wants, with the batch's files."""

    cells: list[Cell]
    content: Batch
    file: Path
    shards: list[Path]
    images: Path | None  # the list of its encoded images; None where each job encodes its own

    @property
    def model(self) -> str:
        return self.cells[0].model

    @property
    def view(self) -> View:
        return self.cells[0].view

    @property
    def is_to_be_encoded(self) -> bool:
        return self.images is not None and not self.images.exists()

    @property
    def is_answered(self) -> bool:
        return all(shard.exists() for shard in self.shards)


def new_batches(paths: Paths, cells: Iterable[Cell]) -> list[PlannedBatch]:
    """One per model and dataset. Cells that wait for drafts get another, since the first may hold those drafts."""
    batches = []
    for (model, view, _), own in grouped(cells, lambda cell: (cell.model, cell.view, cell.draft_shots is None)).items():
        sets = prompt_sets(paths, own)
        entries = {
            paths.answers(cell): BatchCell(cell.name, prompts, paths.method(cell).shared)
            for cell, prompts in zip(own, sets, strict=True)
        }
        shards = _shard_count(paths, own)
        content = Batch(paths.model(model), paths.examples(view), entries, shards, paths.code.inference(model))
        file = paths.batch(model, view, paths.fingerprint(None, sorted(entries), shards))
        batches.append(_planned(paths, own, content, file))
    return batches


def _planned(paths: Paths, cells: list[Cell], content: Batch, file: Path) -> PlannedBatch:
    backend = backend_for(paths.config.models[cells[0].model])
    shards = [file.with_suffix(f".{shard if backend.on_gpu else 'local'}.parquet") for shard in range(content.shards)]
    images = file.with_suffix(".images.txt") if backend.shares_work and content.shards > 1 else None
    return PlannedBatch(cells, content, file, shards, images)


def prompt_sets(paths: Paths, cells: list[Cell]) -> list[PromptSet]:
    """Cells on one ranking share a prompt file, made for the one with the most demonstrations."""
    on_ranking = grouped(cells, paths.ranking)
    shots = {ranking: max(cell.demonstrations for cell in group) for ranking, group in on_ranking.items()}
    return [paths.prompt_set(cell, shots[paths.ranking(cell)]) for cell in cells]


def _shard_count(paths: Paths, cells: list[Cell]) -> int:
    if not backend_for(paths.config.models[cells[0].model]).on_gpu:
        return 1
    minutes = inference_minutes(paths, cells)
    for_workstation = min(len(visible_gpus()), int(minutes / _LOADING_MINUTES))
    wanted = max(ceil(minutes / paths.config.slurm.job_minutes), for_workstation)
    return max(1, min(wanted, MAX_SHARDS, paths.source(cells[0].view).size.queries))


def answered_batches(paths: Paths, cells: Iterable[Cell], only_whole: bool) -> list[PlannedBatch]:
    """A cell keeps the batch that answered it, so that a grown grid adds a batch and renames none.

    `only_whole` passes over a batch that holds other cells too, which a forced run must not answer.
    """
    batches = []
    for (model, view), own in grouped(cells, lambda cell: (cell.model, cell.view)).items():
        waiting = {paths.answers(cell): cell for cell in own}
        files = paths.batch(model, view, "").parent.glob("*.json")
        for file in sorted(files, key=lambda file: file.stat().st_mtime, reverse=True):
            if (stored := read_batch(file)) is None:
                continue
            entries = {answers: entry for answers, entry in stored.cells.items() if answers in waiting}
            if not entries or (only_whole and entries != stored.cells):
                continue
            content = replace(stored, cells=entries, code=paths.code.inference(model))
            batch = _planned(paths, [waiting[answers] for answers in entries], content, file)
            if batch.is_answered:
                batches.append(batch)
                waiting = {answers: cell for answers, cell in waiting.items() if answers not in entries}
    return batches


def read_batch(file: Path) -> Batch | None:
    if file.exists():
        with suppress(DamagedFile):
            return read_record(file, Batch)
    return None
