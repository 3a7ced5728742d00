"""What each table, figure and report is drawn from.

Their names are fixed and hold no fingerprint, so each has a second output that records it.
"""

from pathlib import Path
from typing import Any

from mmices.errors import DamagedFile, InputError
from mmices.files import WORK, digest, read_record
from mmices.models.family import family_of
from mmices.prompts.settings import setting_of
from mmices.reporting.stage import Drawing
from mmices.reporting.target_results import Entry, TargetResults
from mmices.results import GENERATIONS, comparisons_file, figure_files, table_files
from mmices.targets.catalogue import declared_targets
from mmices.targets.declaration import Target
from mmices.targets.published import follows_paper
from mmices.workflow.paths import Paths

DRAWN = WORK / "drawn"


def files_of(target: Target) -> list[Path]:
    if target.is_figure:
        return figure_files(target.name)
    return table_files(target.name) + ([comparisons_file(target.name)] if target.layout == "scores" else [])


def sources_of(target: Target) -> Path:
    return DRAWN / ("figures" if target.is_figure else "tables") / f"{target.name}.json"


def is_drawn(drawing: Drawing, sources: Path) -> bool:
    try:
        return sources.exists() and read_record(sources, dict).get("fingerprint") == drawing.fingerprint
    except DamagedFile:
        return False


def results_of(paths: Paths, target: Target) -> TargetResults:
    file_of = paths.probe if target.layout == "probe" else paths.scores
    entries = [
        Entry(
            row.label,
            list(map(file_of, row.cells)),
            row.panel,
            follows_paper(paths.config, row.label),
            tuple(cell.seed for cell in row.cells),
        )
        for row in target.rows
    ]
    return TargetResults(target.name, target.title, entries, target.baseline)


def drawing_of(paths: Paths, target: Target) -> Drawing:
    heading = {"name": target.name, "title": target.title}
    if target.layout == "models":
        models = {cell.model: paths.config.models[cell.model] for cell in target.cells}
        return _drawing(paths, "models", {**heading, "models": models}, [])
    if target.layout == "datasets":
        views = list(dict.fromkeys(cell.view for cell in target.cells))
        examples = list(map(paths.examples, views))
        return _drawing(paths, "datasets", {**heading, "views": views, "examples": examples}, examples)
    if target.layout == "settings":
        first = target.rows[0].label
        cells = [cell for cell in target.cells if (cell.model, cell.view) == (first.model, first.view)]
        prompts = {cell.setting: paths.prompt_set(cell) for cell in cells}
        arguments = {**heading, "view": first.view, "examples": paths.examples(first.view), "prompts": prompts}
        files = [paths.examples(first.view), *(one.file for one in prompts.values())]
        return _drawing(paths, "settings", arguments, files)
    results = results_of(paths, target)
    shows_prompts = target.layout in ("choices", "choice-pictures")
    files = _with_generations(results.files) if shows_prompts else results.files
    return _drawing(paths, target.layout, {"target": results}, files)


def report_drawing(paths: Paths, finished: list[Target]) -> Drawing:
    names = {target.name for target in finished}
    outdated = [
        target.name
        for target in declared_targets(paths.config)
        if target.layout == "scores" and target.name not in names and any(map(Path.exists, files_of(target)))
    ]
    if not finished and not outdated:
        raise InputError("report: nothing in this config is finished; try `snakemake quickstart report`")
    targets = [results_of(paths, target) for target in finished]
    scores = list(dict.fromkeys(file for target in targets for file in target.files))
    return _drawing(
        paths,
        "report",
        {"targets": targets, "outdated": outdated, "terms": _terms(paths, finished)},
        _with_generations(scores),
    )


def _terms(paths: Paths, targets: list[Target]) -> dict[str, dict[str, str]]:
    """By kind and name, what each method, setting and control of the targets is."""
    config = paths.config
    labels = [row.label for target in targets for row in target.rows]
    models = {label.model: config.models[label.model] for label in labels}
    return {
        "Methods": {label.method: paths.method(label).about for label in labels},
        "Settings": {label.setting: setting_of(label.setting, config.settings).about for label in labels},
        "Controls": {name: about for name, options in models.items() if (about := family_of(options).about(options))},
    }


def _with_generations(scores: list[Path]) -> list[Path]:
    return scores + [GENERATIONS / file.name for file in scores]


def _drawing(paths: Paths, layout: str, arguments: dict[str, Any], files: list[Path]) -> Drawing:
    return Drawing(layout, arguments, files, digest(paths.code.reporting.digest, layout, arguments))
