"""What a run wants, and which batch answers each cell. Planning reads the disk and writes nothing."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mmices.backends.backend import backend_for
from mmices.backends.environment import environment_folder
from mmices.cells import Cell, View, draft_of
from mmices.datasets.drawn import is_drawn as has_pictures
from mmices.download.archives import is_unpacked
from mmices.download.weights import Kind, hub_cache, is_local, pinned_weights
from mmices.files import RESULTS, WORK
from mmices.grouping import grouped
from mmices.reporting.stage import Drawing
from mmices.reporting.target_results import TargetResults
from mmices.selection.configured import Comparison
from mmices.source import library_versions
from mmices.tracking.logged import Logged, is_logged, read_logged
from mmices.workflow.batches import answered_batches, new_batches, read_batch
from mmices.workflow.drawings import DRAWN, drawing_of, is_drawn, report_drawing, results_of, sources_of
from mmices.workflow.goals import Goals, cells_of
from mmices.workflow.paths import DRAWN_LISTS, LOGGED, Paths


@dataclass(frozen=True)
class Forced:
    """What Snakemake's -F, -f and -R ask to run again."""

    anything: bool = False
    inference: bool = False


class Plan:
    def __init__(self, paths: Paths, goals: Goals, forced: Forced) -> None:
        self.config = paths.config
        self.paths = paths
        self.goals = goals
        self.forced = forced
        self.unscored = [cell for cell in goals.cells if not paths.is_scored(cell)]
        self.unprobed = [cell for cell in goals.probed if not paths.probe(cell).exists()]
        self.sampled = [cell for cells in goals.sampled.values() for cell in cells]

        # A result whose batch has been deleted stands as it is, unless something is forced.
        drafts = _drafts_of([*goals.cells, *goals.prompted])
        self.batches = answered_batches(paths, dict.fromkeys(drafts + goals.cells), only_whole=forced.inference)
        answered = {cell for batch in self.batches for cell in batch.cells}
        needed = goals.cells if forced.anything else self.unscored
        traced = [*needed, *answered, *goals.prompted]
        needed_drafts = [draft for draft in _drafts_of(traced) if forced.anything or not paths.drafts(draft).exists()]
        self._new = new_batches(paths, (cell for cell in dict.fromkeys(needed_drafts + needed) if cell not in answered))
        self.batches += self._new
        self.batch_of = {cell: batch for batch in self.batches for cell in batch.cells}

        wanted = {*self.unscored, *(draft for draft in _drafts_of(self.unscored) if not paths.drafts(draft).exists())}
        self.pending = [batch for batch in self._new if not batch.is_answered and not wanted.isdisjoint(batch.cells)]

    @cached_property
    def pending_cells(self) -> list[Cell]:
        return [cell for batch in self.pending for cell in batch.cells]

    @cached_property
    def prompted(self) -> list[Cell]:
        """The cells whose prompts some job of this run will read."""
        return list(dict.fromkeys([*self.pending_cells, *self.unprobed, *self.sampled]))

    @cached_property
    def views(self) -> list[View]:
        return list(dict.fromkeys(cell.view for cell in self.prompted))

    @cached_property
    def models(self) -> list[str]:
        return list(dict.fromkeys(cell.model for cell in self.prompted))

    @cached_property
    def missing_features(self) -> dict[Path, Cell]:
        """Each with one of the cells that need it."""
        files = {file: cell for cell in self.prompted for file in self.paths.all_features(cell).values()}
        return {file: cell for file, cell in files.items() if not file.exists()}

    def modality_of(self, features: Path) -> str:
        """Of a missing file: its modality, or `draft`."""
        files = self.paths.all_features(self.missing_features[features])
        return next(name for name, file in files.items() if file == features).partition("_")[0]

    @cached_property
    def _encoders(self) -> list[tuple[str, Kind]]:
        cells = self.missing_features.values()
        return [self.paths.encoder(cell, modality) for cell in cells for modality in self.paths.modalities(cell)]

    @cached_property
    def weights(self) -> list[tuple[str, Kind]]:
        """Those that this run will load."""
        return list(
            dict.fromkeys([*(one for model in self.models for one in self.paths.locations(model)), *self._encoders])
        )

    def requirements(self, model: str) -> list[str]:
        """Of the environments in which this run will have the model answer."""
        options = self.config.models[model]
        is_verified = any(cell.model == model for cell in self.goals.sampled.get("verify", ()))
        backend = backend_for(options, "reference" if is_verified else None)
        return [backend.requirements] if backend.requirements else []

    def checks(self, model: str | None) -> list[Path]:
        """What a GPU job waits for, so that bad input shows before any GPU time is spent.

        A model's jobs do not wait for another's checks. Retrieval features serve all models, so they wait for a
        model's checks only if it is the only one.
        """
        paths = self.paths
        on_gpu = [name for name in self.models if backend_for(self.config.models[name]).on_gpu]
        model = model or (on_gpu[0] if len(on_gpu) == 1 else None)
        if model is None:
            return self._common_checks
        weights = [paths.weights(*location) for location in self.paths.locations(model)]
        environments = map(paths.environment, self.requirements(model))
        return list(dict.fromkeys([*self._common_checks, *weights, paths.model(model), *environments]))

    @cached_property
    def _common_checks(self) -> list[Path]:
        paths = self.paths
        files = [file for view in self.views for file in (*paths.downloads(view), paths.examples(view))]
        files += [paths.weights(*location) for location in self._encoders]
        files += [paths.metric(cell.view) for cell in self.unscored]
        files += [
            self._selection_check(view, own) for view, own in grouped(self.prompted, lambda cell: cell.view).items()
        ]
        return list(dict.fromkeys(files))

    def _selection_check(self, view: View, cells: list[Cell]) -> Path:
        paths = self.paths
        by_shots = sorted(cells, key=lambda cell: cell.demonstrations)
        deepest = {(cell.method, cell.one_per_image, cell.own_image): cell for cell in by_shots}
        choices = [paths.choice(cell, cell.demonstrations or 1) for cell in deepest.values()]
        uses = {
            (
                paths.weights(*paths.encoder(cell, modality)),
                Comparison(modality, cell.draft_shots is not None and modality != "image"),
            ): None
            for cell in cells
            for modality in paths.modalities(cell)
            if paths.features(cell, modality) in self.missing_features
            or paths.draft_features(cell) in self.missing_features
        }
        encoders = list(uses)
        code = [paths.code.selection(choice.method).digest for choice in choices]
        fingerprint = paths.fingerprint((view, choices, encoders), paths.examples(view), choices, encoders, code)
        return WORK / "selections" / view.name / f"checked.{fingerprint}.txt"

    @cached_property
    def gpu_check(self) -> Path:
        """On a cluster, once for each choice of nodes, build of torch and set of folders."""
        own = [RESULTS]
        own += [self.config.downloads.folder] if any(self.paths.source(view).archives for view in self.views) else []
        # The hub's client complains of files that it does not know, except in this folder.
        own += [hub_cache() / ".locks"] if any(not is_local(location) for location, _ in self.weights) else []
        others = [Path(location) for location, _ in self.weights if is_local(location)]
        others += filter(None, (getattr(self.paths.source(view).dataset, "images", None) for view in self.views))
        others += [environment_folder(one).parent for model in self.models for one in self.requirements(model)]
        folders = {"own": own, "others": sorted(set(others))}
        nodes = self.config.slurm.model_dump(include={"partition", "gpu_type", "constraint", "extra"})
        fingerprint = self.paths.fingerprint(folders, folders, nodes, sys.executable, library_versions("torch"))
        return WORK / "cluster" / f"gpu.{fingerprint}.txt"

    @cached_property
    def drawings(self) -> dict[Path, Drawing]:
        """By the file that records what each was drawn from."""
        drawings = {sources_of(target): drawing_of(self.paths, target) for target in self.goals.targets}
        if self.goals.reported is not None:
            drawings[DRAWN / "report.json"] = report_drawing(self.paths, self.goals.reported)
        return drawings

    @cached_property
    def logged(self) -> dict[str, Logged]:
        """By model, as it was before this run: Snakemake deletes the file before the job that continues it."""
        return {file.stem: read_logged(file) for file in sorted(LOGGED.glob("*.json"))}

    @cached_property
    def tracked(self) -> dict[str, list[TargetResults]]:
        """Per model, its part of each target: an empty one if the target showed the model when it was last logged."""
        # An experiment is among the targets twice: as its table and as its figure.
        by_name = {target.name: target for target in self.goals.targets if target.needs_scores}
        targets = [results_of(self.paths, target) for target in by_name.values()]
        shown = [entry.label.model for target in targets for entry in target.entries]
        tracked = {}
        for model in dict.fromkeys([*shown, *self.logged]):
            earlier = self.logged.get(model, {})
            parts = [replace(one, entries=[row for row in one.entries if row.label.model == model]) for one in targets]
            if parts := [part for part in parts if part.entries or part.name in earlier]:
                tracked[model] = parts
        return tracked

    @cached_property
    def unlogged(self) -> list[Path]:
        return [
            self.paths.logged(model)
            for model, targets in self.tracked.items()
            if not is_logged(self.config.mlflow, targets, self.logged.get(model, {}))
        ]

    def outdated(self) -> Iterator[Path]:
        """Outputs that have to be made again although they may exist, since their paths cannot show it."""
        yield from (sources for sources, drawing in self.drawings.items() if not is_drawn(drawing, sources))
        yield from self.unlogged
        yield from self.renewed
        for batch in self._new:
            if batch.file.exists() and read_batch(batch.file) != batch.content:
                yield batch.file
        for purpose, cells in self.goals.sampled.items():
            yield from (WORK / "samples" / f"{cell.model}.{purpose}.json" for cell in cells)

    @cached_property
    def renewed(self) -> set[Path]:
        """Lists and checks of what lives outside Snakemake, where that may have gone since."""
        metrics = {self.paths.metric(cell.view) for cell in self.unscored}  # which may need programs and data
        return {file for file in (*metrics, *self._lost_downloads()) if file.exists()}

    def _lost_downloads(self) -> Iterator[Path]:
        paths = self.paths
        yield from map(paths.download, self.missing_archives)
        layouts = {paths.source(view).dataset.layout for view in self.views}
        yield from (
            listing for layout, listing in DRAWN_LISTS.items() if layout in layouts and not has_pictures(layout)
        )
        for location in self.missing_weights:
            yield paths.weights(*location)
            # A model's file says where its weights are.
            yield from (paths.model(model) for model in self.models if location in self.paths.locations(model))
        for model in self.models:
            yield from (
                paths.environment(one) for one in self.requirements(model) if not environment_folder(one).exists()
            )

    @cached_property
    def missing_archives(self) -> list[str]:
        described = cells_of(target for target in self.goals.targets if target.layout in ("datasets", "settings"))
        views = [*self.views, *(cell.view for cell in described if not self.paths.examples(cell.view).exists())]
        archives = dict.fromkeys(name for view in views for name in self.paths.source(view).archives)
        return [name for name in archives if not is_unpacked(self.config.downloads, name)]

    @cached_property
    def missing_weights(self) -> list[tuple[str, Kind]]:
        return [location for location in self.weights if pinned_weights(self.paths.pin(*location)) is None]


def _drafts_of(cells: Sequence[Cell]) -> list[Cell]:
    return list(dict.fromkeys(draft for cell in cells if (draft := draft_of(cell))))
