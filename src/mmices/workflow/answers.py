"""Planning inference and scoring: cells that are missing become batches, and batches become jobs."""

from collections.abc import Iterable, Sequence
from math import ceil
from pathlib import Path
from typing import Any

from mmices.cells import Cell, View, draft_of
from mmices.config.models import Baseline, OpenFlamingo
from mmices.files import CACHE, WORK, digest
from mmices.inference.reference.environment import environment_folder
from mmices.workflow.estimates import IMAGES_PER_SECOND, images_shown, inference_minutes, memory_mb
from mmices.workflow.inputs import Inputs
from mmices.workflow.jobs import Job

MAX_SHARDS = 64


def by_view(cells: Iterable[Cell]) -> dict[View, list[Cell]]:
    groups: dict[View, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(cell.view, []).append(cell)
    return groups


class Answers:
    def __init__(self, inputs: Inputs, cells: Sequence[Cell], prompted: Sequence[Cell]) -> None:
        """Plans the scores of `cells`. For `prompted`, only the prompt files will be asked for."""
        self._inputs, self._at, self._config = inputs, inputs.at, inputs.config
        at = self._at
        self.unscored = [cell for cell in cells if not at.scores(cell).exists() or not at.generations(cell).exists()]
        asked = [cell for cell in self.unscored if not at.generations(cell).exists()]
        drafts = [
            draft for cell in (*asked, *prompted) if (draft := draft_of(cell)) and not at.generations(draft).exists()
        ]
        self.pending = list(dict.fromkeys(drafts + asked))
        for cell in (*self.pending, *prompted):
            inputs.depths[at.selection(cell)] = max(cell.demonstrations, inputs.depths.get(at.selection(cell), 0))

        self.image_jobs: dict[str, Job] = {}
        waves: dict[tuple[bool, str], list[Cell]] = {}
        for cell in self.pending:
            waves.setdefault((draft_of(cell) in drafts, cell.model), []).append(cell)
        for (late, model), wave in sorted(waves.items(), key=lambda entry: entry[0][0]):
            self._plan_wave(model, wave, f"{model}, after its drafts" if late else model)
        for view, own in by_view(self.unscored).items():
            self._plan_scores(view, own)

    def assignment(self, cells: list[Cell]) -> tuple[dict[str, Any], list[Path]]:
        """The fields of an Assignment, and the files that it reads."""
        examples, prompts = self._inputs.examples(cells[0].view), [self._inputs.prompts(cell) for cell in cells]
        fields = {
            "examples": examples,
            "cells": cells,
            "prompts": prompts,
            "outputs": list(map(self._at.generations, cells)),
        }
        return fields, [examples, *(one["file"] for one in prompts)]

    def checked(self, model: str, reference: bool = False) -> set[Job]:
        """The jobs after which a model's weights are on disk and sound."""
        subject, spec = self._inputs.subject(model), self._config.models[model]
        jobs = {self._inputs.add("check_model", model, {"subject": subject}, subject["weights"].values())}
        if (
            isinstance(spec, OpenFlamingo)
            and (reference or spec.engine == "reference")
            and not environment_folder().exists()
        ):
            jobs.add(self._inputs.add("environment", "open_flamingo", {}))
        return jobs

    def _plan_wave(self, model: str, cells: list[Cell], about: str) -> None:
        inputs, subject, spec = self._inputs, self._inputs.subject(model), self._config.models[model]
        groups = by_view(cells)
        assignments = {view: self.assignment(own) for view, own in groups.items()}
        ready: set[Job] = set()
        if not isinstance(spec, Baseline):
            everything = {"subject": subject, "assignments": [fields for fields, _ in assignments.values()]}
            check = inputs.add(
                "check_prompts", about, everything, [path for _, needs in assignments.values() for path in needs]
            )
            check.after |= self.checked(model)
            ready = {check}
            receipt = CACHE / "images" / f"{digest(list(map(self._at.generations, cells)))}.filled"
            if spec.engine == "fast" and not receipt.exists():
                images = self.image_jobs[model] = inputs.add("images", about, everything | {"output": receipt})
                images.minutes, images.memory_mb = (
                    images_shown(self._at, cells) / IMAGES_PER_SECOND / 60,
                    memory_mb(self._config, model),
                )
                images.after, ready = ready, {images}

        # A large view is split over many jobs; the small ones share one.
        target = self._config.slurm.job_minutes
        minutes = {view: inference_minutes(self._at, own) for view, own in groups.items()}
        batches = [[view] for view in groups if minutes[view] > target / 2]
        batches += filter(None, [[view for view in groups if minutes[view] <= target / 2]])
        for views in batches:
            work, name = sum(minutes[view] for view in views), f"{about} on {', '.join(view.name for view in views)}"
            count = (
                1
                if len(views) > 1
                else max(1, min(ceil(work / target), MAX_SHARDS, self._at.source(views[0]).size.queries))
            )
            shards = {
                view: [
                    WORK / "infer" / f"{digest(assignments[view][0]['outputs'], shard, count)}.parquet"
                    for shard in range(count)
                ]
                for view in views
            }
            for shard in range(count):
                if left := [view for view in views if not shards[view][shard].exists()]:
                    outputs = [shards[view][shard] for view in left]
                    arguments = {
                        "subject": subject,
                        "assignments": [assignments[view][0] for view in left],
                        "shard": shard,
                        "shards": count,
                        "outputs": outputs,
                    }
                    rule, part = (
                        "baseline" if isinstance(spec, Baseline) else "infer",
                        f", part {shard + 1} of {count}" * (count > 1),
                    )
                    job = inputs.add(
                        rule, name + part, arguments, [path for view in left for path in assignments[view][1]], outputs
                    )
                    job.after |= ready
                    job.minutes, job.memory_mb = work / count, memory_mb(self._config, model)
            for view in views:
                fields, needs = assignments[view]
                inputs.add(
                    "collect",
                    name,
                    {"subject": subject, "assignment": fields, "shards": shards[view]},
                    needs + shards[view],
                    fields["outputs"],
                )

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
        inputs, batches = self._inputs, dict[str, list[Cell]]()
        for cell in cells:
            maker = inputs.makers.get(self._at.generations(cell))
            batches.setdefault(maker.about if maker else f"stored predictions on {view.name}", []).append(cell)
        for about, own in batches.items():
            generations, outputs = list(map(self._at.generations, own)), list(map(self._at.scores, own))
            job = inputs.add(
                "score",
                about,
                self.scoring(view) | {"generations": generations, "outputs": outputs},
                generations,
                outputs,
            )
            job.after.add(inputs.jobs["check_scoring", view.name])
