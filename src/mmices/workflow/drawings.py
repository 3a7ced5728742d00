"""Planning tables, figures and the report. Their names are fixed, so a proof records what each was drawn from."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmices.errors import InputError
from mmices.files import WORK, digest, stamp
from mmices.results import REPORT, figure_files, table_files
from mmices.targets.declaration import Target, experiment_target
from mmices.targets.paper import PAPER, paper_target
from mmices.targets.published import follows_paper
from mmices.versions import code_version
from mmices.workflow.answers import by_view
from mmices.workflow.inputs import Inputs

# A layout's arguments and the files that it reads. Making them may plan further jobs.
Material = Callable[[], tuple[dict[str, Any], list[Path]]]


def files_of(target: Target) -> list[Path]:
    return figure_files(target.name) if target.is_figure else table_files(target.name)


def sheaf(inputs: Inputs, target: Target) -> dict[str, Any]:
    """The fields of a Sheaf."""
    address = inputs.at.probe if target.layout == "probe" else inputs.at.scores
    entries = [
        {
            "label": row.label,
            "files": list(map(address, row.cells)),
            "panel": row.panel,
            "follows_paper": follows_paper(inputs.config, row.label),
        }
        for row in target.rows
    ]
    return {"name": target.name, "title": target.title, "entries": entries, "baseline": target.baseline}


def _files_in(sheaves: list[dict[str, Any]]) -> list[Path]:
    return [file for one in sheaves for entry in one["entries"] for file in entry["files"]]


class Drawings:
    def __init__(self, inputs: Inputs, force: bool) -> None:
        self._inputs, self._force = inputs, force
        self.proofs: list[Path] = []  # of what is drawn already

    def plan_target(self, target: Target) -> None:
        inputs, heading = self._inputs, {"name": target.name, "title": target.title}
        views = list(by_view(row.label for row in target.rows))
        first = target.rows[0].label
        shown = [cell for cell in target.cells if (cell.model, cell.view) == (first.model, first.view)]

        def datasets() -> tuple[dict[str, Any], list[Path]]:
            examples = list(map(inputs.examples, views))
            return heading | {"views": views, "examples": examples}, examples

        def settings() -> tuple[dict[str, Any], list[Path]]:
            examples, prompts = inputs.examples(first.view), {cell.setting: inputs.prompts(cell) for cell in shown}
            files = [examples, *(one["file"] for one in prompts.values())]
            return heading | {"view": first.view, "examples": examples, "prompts": prompts}, files

        def plan(content: object, material: Material) -> None:
            self._plan(target.name, target.layout, files_of(target), content, material)

        if target.layout == "datasets":
            plan(list(map(inputs.at.examples, views)), datasets)
        elif target.layout == "settings":
            plan(list(map(inputs.at.prompts, shown)), settings)
        elif target.layout == "models":
            models = {cell.model: inputs.config.models[cell.model] for cell in target.cells}
            plan(models, lambda: (heading | {"models": models}, []))
        else:
            results = sheaf(inputs, target)
            plan(results, lambda: ({"sheaf": results}, _files_in([results])))

    def plan_report(self) -> None:
        inputs, config = self._inputs, self._inputs.config

        def finished(target: Target) -> bool:
            files = (address(cell) for cell in target.cells for address in (inputs.at.scores, inputs.at.generations))
            return bool(target.rows) and not any(map(inputs.missing, files))

        targets = [experiment_target(config, name) for name in config.experiments]
        targets += [paper_target(config, name) for name in PAPER]
        sheaves = [sheaf(inputs, target) for target in targets if target.layout == "scores" and finished(target)]
        if not sheaves:
            raise InputError("report: nothing in this config is finished; try `snakemake quickstart report`")
        self._plan("report", "report", [REPORT], sheaves, lambda: ({"sheaves": sheaves}, _files_in(sheaves)))

    def _plan(self, name: str, layout: str, files: list[Path], content: object, material: Material) -> None:
        """`material` is asked for only if there is something to draw, so deleted working files stay deleted."""
        proof, fingerprint = WORK / "draw" / f"{name}.json", digest(code_version("reporting"), content)
        if not self._force and proof.exists() and json.loads(proof.read_bytes()) == [fingerprint, *map(stamp, files)]:
            self.proofs.append(proof)
            return
        arguments, needs = material()
        call = {"layout": layout, "arguments": arguments, "files": files, "content": fingerprint, "proof": proof}
        self._inputs.add("draw", name, call, needs)
