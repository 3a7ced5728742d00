"""Planning inference and scoring: cells that are missing become batches, and batches become jobs."""

from collections.abc import Callable, Iterable, Sequence
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mmices.cells import Cell, View, draft_of
from mmices.config.models import Baseline, OpenFlamingo
from mmices.files import WORK, digest
from mmices.inference.reference.environment import environment_folder
from mmices.results import IMAGE_CACHE
from mmices.workflow.estimates import IMAGES_PER_SECOND, images_shown, inference_minutes, memory_mb
from mmices.workflow.inputs import Inputs
from mmices.workflow.jobs import Job

MAX_SHARDS = 64
Key = TypeVar("Key")


def _grouped(cells: Iterable[Cell], key: Callable[[Cell], Key]) -> dict[Key, list[Cell]]:
    groups: dict[Key, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(key(cell), []).append(cell)
    return groups


def by_view(cells: Iterable[Cell]) -> dict[View, list[Cell]]:
    return _grouped(cells, lambda cell: cell.view)


def by_model(cells: Iterable[Cell]) -> dict[str, list[Cell]]:
    return _grouped(cells, lambda cell: cell.model)


class Assigned(NamedTuple):
    """The fields of an Assignment, the files that it reads, and its estimated GPU time."""

    fields: dict[str, Any]
    needs: list[Path]
    minutes: float


class Answers:
    def __init__(self, inputs: Inputs, cells: Sequence[Cell], prompted: Sequence[Cell]) -> None:
        """Plans the scores of `cells`. For `prompted`, only the prompt files will be asked for."""
        self._inputs, self._at, self._config = inputs, inputs.at, inputs.config
        at = self._at
        self.unscored = [cell for cell in cells if not at.scores(cell).exists() or not at.generations(cell).exists()]
        asked = [cell for cell in self.unscored if not at.generations(cell).exists()]
        drafts = [draft_of(cell) for cell in (*asked, *prompted)]
        undrafted = [draft for draft in dict.fromkeys(drafts) if draft and not at.generations(draft).exists()]
        self.pending = list(dict.fromkeys(undrafted + asked))
        for cell in (*self.pending, *prompted):
            inputs.depths[at.selection(cell)] = max(cell.demonstrations, inputs.depths.get(at.selection(cell), 0))

        self.image_jobs: dict[str, Job] = {}
        waves = _grouped(self.pending, lambda cell: draft_of(cell) in undrafted)
        for late in sorted(waves):
            for model, own in by_model(waves[late]).items():
                self._plan_wave(model, own, f"{model}, after its drafts" if late else model)
        for view, own in by_view(self.unscored).items():
            self._plan_scores(view, own)

    def assignment(self, cells: list[Cell]) -> Assigned:
        examples, prompts = self._inputs.examples(cells[0].view), list(map(self._inputs.prompts, cells))
        outputs = list(map(self._at.generations, cells))
        fields = {"examples": examples, "cells": cells, "prompts": prompts, "outputs": outputs}
        return Assigned(fields, [examples, *(one["file"] for one in prompts)], inference_minutes(self._at, cells))

    def checked(self, model: str, reference: bool = False) -> set[Job]:
        """The jobs after which a model's weights are on disk and sound."""
        subject, spec = self._inputs.subject(model), self._config.models[model]
        jobs = {self._inputs.add("check_model", model, {"subject": subject}, subject["weights"].values())}
        needs_original = isinstance(spec, OpenFlamingo) and (reference or spec.engine == "reference")
        if needs_original and not environment_folder().exists():
            jobs.add(self._inputs.add("environment", "open_flamingo", {}))
        return jobs

    def _plan_wave(self, model: str, cells: list[Cell], about: str) -> None:
        """A large view is a batch of its own, to be split over many jobs; the small ones share one."""
        assignments = {view: self.assignment(own) for view, own in by_view(cells).items()}
        ready = self._plan_preparation(model, cells, list(assignments.values()), about)
        large = [view for view, one in assignments.items() if one.minutes > self._config.slurm.job_minutes / 2]
        small = [view for view in assignments if view not in large]
        for views in filter(None, [*([view] for view in large), small]):
            name = f"{about} on {', '.join(view.name for view in views)}"
            self._plan_batch(model, {view: assignments[view] for view in views}, name, ready)

    def _plan_preparation(self, model: str, cells: list[Cell], assignments: list[Assigned], about: str) -> set[Job]:
        """Returns what inference waits for."""
        if isinstance(spec := self._config.models[model], Baseline):
            return set()
        arguments = {"subject": self._inputs.subject(model), "assignments": [one.fields for one in assignments]}
        check = self._inputs.add("check_prompts", about, arguments, [path for one in assignments for path in one.needs])
        check.after |= self.checked(model)
        receipt = IMAGE_CACHE / f"{digest(list(map(self._at.generations, cells)))}.filled"
        if spec.engine != "fast" or receipt.exists():
            return {check}
        images = self.image_jobs[model] = self._inputs.add("images", about, arguments | {"output": receipt})
        images.after.add(check)
        images.minutes = images_shown(self._at, cells) / IMAGES_PER_SECOND / 60
        images.memory_mb = memory_mb(self._config, model)
        return {images}

    def _plan_batch(self, model: str, batch: dict[View, Assigned], name: str, ready: set[Job]) -> None:
        inputs, subject = self._inputs, self._inputs.subject(model)
        rule = "baseline" if isinstance(self._config.models[model], Baseline) else "infer"
        minutes = sum(one.minutes for one in batch.values())
        most = min(MAX_SHARDS, *(self._at.source(view).size.queries for view in batch))
        count = max(1, min(ceil(minutes / self._config.slurm.job_minutes), most))

        def file(one: Assigned, shard: int) -> Path:
            return WORK / "infer" / f"{digest(one.fields['outputs'], shard, count)}.parquet"

        for shard in range(count):
            if left := [one for one in batch.values() if not file(one, shard).exists()]:
                outputs, needs = [file(one, shard) for one in left], [path for one in left for path in one.needs]
                arguments = {"subject": subject, "assignments": [one.fields for one in left], "outputs": outputs}
                about = f"{name}, part {shard + 1} of {count}" if count > 1 else name
                job = inputs.add(rule, about, arguments | {"shard": shard, "shards": count}, needs, outputs)
                job.after |= ready
                job.minutes, job.memory_mb = minutes / count, memory_mb(self._config, model)
        for one in batch.values():
            shards = [file(one, shard) for shard in range(count)]
            arguments = {"subject": subject, "assignment": one.fields, "shards": shards}
            inputs.add("collect", name, arguments, one.needs + shards, one.fields["outputs"])

    def scoring(self, view: View) -> dict[str, Any]:
        """The arguments that scoring a view takes, after a job that checks them."""
        arguments = {
            "examples": self._inputs.examples(view),
            "scoring": {"metric": self._config.datasets[view.dataset].metric, "downloads": self._config.downloads},
        }
        self._inputs.add("check_scoring", view.name, arguments, [self._inputs.examples(view)])
        return arguments

    def _plan_scores(self, view: View, cells: list[Cell]) -> None:
        """Each batch is scored and logged as soon as it is complete."""
        inputs = self._inputs
        for maker, own in _grouped(cells, lambda cell: inputs.makers.get(self._at.generations(cell))).items():
            generations, outputs = list(map(self._at.generations, own)), list(map(self._at.scores, own))
            about = maker.about if maker else f"stored predictions on {view.name}"
            arguments = self.scoring(view) | {"generations": generations, "outputs": outputs}
            inputs.add("score", about, arguments, generations, outputs).after.add(
                inputs.jobs["check_scoring", view.name]
            )
