"""The plan: every job that some targets still need. Making one reads the disk and writes nothing."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmices.cells import Cell, draft_of
from mmices.config.loading import load_config
from mmices.config.models import Baseline
from mmices.config.schema import Config
from mmices.errors import InputError
from mmices.files import RESULTS, WORK, digest, stamp
from mmices.targets.catalogue import find_targets
from mmices.targets.declaration import Target, experiment_target
from mmices.targets.paper import PAPER, paper_target
from mmices.targets.published import follows_paper
from mmices.tracking.store import is_logged, receipt
from mmices.versions import code_version
from mmices.workflow.answers import Answers, by_view
from mmices.workflow.estimates import REFERENCE_SLOWDOWN, inference_minutes, memory_mb
from mmices.workflow.inputs import Inputs
from mmices.workflow.jobs import GPU_RULES, Job

REPORT = RESULTS / "report.html"
_CHECKS = ("examples", "weights", "environment", "check_model", "check_selection", "check_scoring")


def files_of(target: Target) -> list[Path]:
    if target.name in PAPER and target.name.startswith("figure"):
        return [RESULTS / "figures" / f"{target.name}.{suffix}" for suffix in ("pdf", "png")]
    return [RESULTS / "tables" / f"{target.name}.{suffix}" for suffix in ("csv", "md", "tex")]


class Plan:
    def __init__(self, config: Config, names: Sequence[str], force: bool = False) -> None:
        """`force` draws finished tables and figures again."""
        self.config, self._force = config, force
        self.targets = find_targets(config, names)
        self.inputs = inputs = Inputs(config)
        self._at = inputs.at
        self.cells = list(
            dict.fromkeys(cell for target in self.targets if target.needs_scores for cell in target.cells)
        )
        self.verified = self._cells_to_verify() if "verify" in names else []
        probed = [
            cell
            for target in self.targets
            if target.layout == "probe"
            for cell in target.cells
            if not self._at.probe(cell).exists()
        ]
        shown = [cell for target in self.targets if target.layout == "settings" for cell in target.cells]
        self.answers = Answers(inputs, self.cells, [*probed, *shown, *self.verified])
        self._plan_probes(probed)
        self._plan_verification()
        for target in self.targets:
            self._plan_target(target)
        if "report" in names:
            self._plan_report()
        self._plan_tracking()

        self.jobs = list(inputs.jobs.values())
        checks = {job for job in self.jobs if job.rule in _CHECKS}
        for job in self.jobs:
            if job.rule in GPU_RULES:  # bad input of any kind shows before any GPU time is spent
                job.after |= checks

    def _sheaf(self, target: Target) -> dict[str, Any]:
        address = self._at.probe if target.layout == "probe" else self._at.scores
        entries = [
            {
                "label": row.label,
                "files": list(map(address, row.cells)),
                "panel": row.panel,
                "follows_paper": follows_paper(self.config, row.label),
            }
            for row in target.rows
        ]
        return {"name": target.name, "title": target.title, "entries": entries, "baseline": target.baseline}

    def _plan_probes(self, cells: list[Cell]) -> None:
        queries = self.config.paper.probe_queries
        for model in dict.fromkeys(cell.model for cell in cells):
            own = [cell for cell in cells if cell.model == model]
            examples, prompts = [self.inputs.examples(cell.view) for cell in own], list(map(self.inputs.prompts, own))
            outputs = list(map(self._at.probe, own))
            arguments = {
                "subject": self.inputs.subject(model),
                "examples": examples,
                "prompts": prompts,
                "queries": queries,
                "outputs": outputs,
            }
            job = self.inputs.add("probe", model, arguments, [*examples, *(one["file"] for one in prompts)], outputs)
            job.after |= self.answers.checked(model) | set(filter(None, [self.answers.image_jobs.get(model)]))
            job.minutes, job.memory_mb = 5 + inference_minutes(self._at, own), memory_mb(self.config, model)

    def _cells_to_verify(self) -> list[Cell]:
        """Of `verify.targets`, else the targets named with it, else the user's own experiments, else the quickstart."""
        bundled = load_config().experiments
        own = [name for name, experiment in self.config.experiments.items() if experiment != bundled.get(name)]
        targets = find_targets(self.config, self.config.verify.targets or ()) or self.targets
        targets = targets or find_targets(self.config, own or ["quickstart"])
        cells = [
            cell
            for target in targets
            if target.needs_scores
            for cell in target.cells
            if not isinstance(self.config.models[cell.model], Baseline)
        ]
        if not cells:
            raise InputError("verify: these targets run no model; name one that does, as in `snakemake table1 verify`")
        # Prompts that need drafts would cost a whole pass over the data first.
        undrafted = {cell.model for cell in cells if not draft_of(cell)}
        return list(dict.fromkeys(cell for cell in cells if not draft_of(cell) or cell.model not in undrafted))

    def _plan_verification(self) -> None:
        for model in dict.fromkeys(cell.model for cell in self.verified):
            groups = by_view(cell for cell in self.verified if cell.model == model)
            assignments = [self.answers.assignment(own) for own in groups.values()]
            arguments = {
                "subject": self.inputs.subject(model),
                "assignments": [fields for fields, _ in assignments],
                "scorings": [self.answers.scoring(view)["scoring"] for view in groups],
                "prompts": self.config.verify.prompts,
                "output": RESULTS / "verify" / f"{model}.json",
            }
            job = self.inputs.add(
                "compare", f"both engines on {model}", arguments, [path for _, needs in assignments for path in needs]
            )
            job.after |= self.answers.checked(model, reference=True)
            job.minutes, job.memory_mb = (
                self.config.verify.prompts * REFERENCE_SLOWDOWN / 300,
                2 * memory_mb(self.config, model),
            )

    def _plan_target(self, target: Target) -> None:
        first, labels = target.rows[0].label, [row.label for row in target.rows]
        heading, views = {"name": target.name, "title": target.title}, list(by_view(labels))
        needs: list[Path] = []
        arguments: dict[str, Any]
        if target.layout == "models":
            arguments = heading | {"models": {label.model: self.config.models[label.model] for label in labels}}
        elif target.layout == "datasets":
            arguments = heading | {"views": views, "examples": list(map(self._at.examples, views))}
        elif target.layout == "settings":
            cells = [
                row.cells[0] for row in target.rows if (row.label.model, row.label.view) == (first.model, first.view)
            ]
            arguments = heading | {
                "view": first.view,
                "examples": self._at.examples(first.view),
                "prompts": list(map(self._at.prompts, cells)),
            }
        else:
            arguments = {"sheaf": self._sheaf(target)}
            needs = [file for entry in arguments["sheaf"]["entries"] for file in entry["files"]]
        if not (drawing := self._drawing(target.name, target.layout, arguments, files_of(target), needs)):
            return
        # Only now, so that a finished table does not bring back deleted working files.
        if target.layout in ("datasets", "settings"):
            needs = [self.inputs.examples(view) for view in (views if target.layout == "datasets" else views[:1])]
        if target.layout == "settings":
            arguments["prompts"] = {cell.setting: self.inputs.prompts(cell) for cell in cells}
            needs += [one["file"] for one in arguments["prompts"].values()]
        self.inputs.add("draw", target.name, drawing, needs)

    def _drawing(
        self, name: str, layout: str, arguments: dict[str, Any], files: list[Path], needs: list[Path]
    ) -> dict[str, Any] | None:
        """The arguments for drawing something, or None if its files are as they were drawn from the same content."""
        proof, content = WORK / "draw" / f"{name}.json", digest(code_version("reporting"), arguments)
        current = proof.exists() and json.loads(proof.read_bytes()) == [content, *map(stamp, files)]
        if current and not self._force and not any(path in self.inputs.makers for path in needs):
            return None
        return {"layout": layout, "arguments": arguments, "files": files, "content": content, "proof": proof}

    def _plan_report(self) -> None:
        def finished(target: Target) -> bool:
            files = (address(cell) for cell in target.cells for address in (self._at.scores, self._at.generations))
            return not any(map(self.inputs.missing, files))

        every = [
            *(experiment_target(self.config, name) for name in self.config.experiments),
            *(paper_target(self.config, name) for name in PAPER),
        ]
        sheaves = [
            self._sheaf(target) for target in every if target.layout == "scores" and target.rows and finished(target)
        ]
        if not sheaves:
            raise InputError(
                "report: no experiment or table of this config is finished; try `snakemake quickstart report`"
            )
        needs = [file for sheaf in sheaves for entry in sheaf["entries"] for file in entry["files"]]
        if drawing := self._drawing("report", "report", {"sheaves": sheaves, "output": REPORT}, [REPORT], needs):
            self.inputs.add("draw", "report", drawing, needs)

    def _plan_tracking(self) -> None:
        """A job per batch, so that runs appear as they finish; then one for the curves and whatever is left."""
        tracking, scoring = self.config.mlflow, [job for job in self.inputs.jobs.values() if job.rule == "score"]
        early: set[Job] = set()
        for job in scoring if len(scoring) > 1 else ():
            scores = [path for call in job.calls for path in call["outputs"]]
            early.add(
                self.inputs.add(
                    "track", job.about, {"tracking": tracking, "scores": scores, "sheaves": [], "receipts": []}, scores
                )
            )
        scores = list(map(self._at.scores, self.cells))
        receipts = {
            target.name: receipt(tracking, list(map(self._at.scores, target.cells)))
            for target in self.targets
            if target.needs_scores
        }
        if not all(is_logged(tracking, proof) for proof in receipts.values()):
            sheaves = [self._sheaf(target) for target in self.targets if target.layout in ("scores", "curves")]
            arguments = {
                "tracking": tracking,
                "scores": scores,
                "sheaves": sheaves,
                "receipts": list(receipts.values()),
            }
            self.inputs.add("track", "all results", arguments, scores).after |= early
