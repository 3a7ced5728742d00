"""The input and parameter functions of the rules: from a job's wildcards to its files and arguments."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mmices.cells import Cell, View
from mmices.files import WORK
from mmices.grouping import grouped
from mmices.inference.batch import DatasetPrompts
from mmices.results import REPORT
from mmices.source import Code
from mmices.workflow.batches import PlannedBatch, prompt_sets
from mmices.workflow.code import features_code
from mmices.workflow.drawings import DRAWN, files_of, sources_of
from mmices.workflow.goals import target_name
from mmices.workflow.paths import Paths
from mmices.workflow.plan import Plan

CANDIDATES_FOR_ADOPTION = 1024  # prompts that are looked up, since the store may have only some of a target's

Wildcards = Any
Files = dict[str, Any]  # named inputs, for `unpack`


class Lookup:
    """On the submitting host. Snakemake knows its targets only once the rules are read, so the plan waits too."""

    def __init__(
        self, plan: Callable[[], Plan], asked: Callable[[], list[str]], on_cluster: Callable[[], bool]
    ) -> None:
        self.on_cluster = on_cluster
        self._get_plan = plan
        self._get_asked = asked

    @property
    def plan(self) -> Plan:
        return self._get_plan()

    @property
    def _paths(self) -> Paths:
        return self.plan.paths

    def _owner(self, fingerprint: str) -> Any:
        if fingerprint not in self._paths.owners:
            raise SystemExit(f"Error: no file of this config has the fingerprint {fingerprint}")
        return self._paths.owners[fingerprint]

    def owner(self, wildcards: Wildcards) -> Any:
        """The cell, view, model, archive or weights that the job's fingerprint was made for."""
        return self._owner(wildcards.fingerprint)

    def _prerequisites(self, files: Iterable[Path], is_done: bool) -> list[Any]:
        """Inputs that have to be there, but whose renewal cannot change what a job makes: downloads and checks.

        For a job that is done they are `ancient`, or left out if they are to be renewed: Snakemake overlooks
        whatever is out of date below a job that it runs for an ancient file.
        """
        from snakemake.io import ancient

        if self.plan.forced.anything or not is_done:
            return list(files)
        return [ancient(str(file)) for file in files if file not in self.plan.renewed]

    def _checks(self, wildcards: Wildcards) -> list[Path]:
        return [*self.plan.checks(wildcards.get("model")), *([self.plan.gpu_check] if self.on_cluster() else [])]

    def code(self, stage: str) -> Callable[[Wildcards], Code]:
        return lambda wildcards: getattr(self._paths.code, stage)

    def configured(self, key: str) -> Callable[[Wildcards], Any]:
        """A top-level part of the config."""
        return lambda wildcards: getattr(self.plan.config, key)

    # Downloads and datasets

    def weights(self, wildcards: Wildcards) -> dict[str, Any]:
        location, kind = self.owner(wildcards)
        return {"location": location, "kind": kind, "pin": self._paths.pin(location, kind)}

    def downloads(self, wildcards: Wildcards) -> list[Any]:
        view = self.owner(wildcards)
        return self._prerequisites(self._paths.downloads(view), self._paths.examples(view).exists())

    def dataset_files(self, wildcards: Wildcards) -> list[Path]:
        """The user's own. One that is missing is left to the job, whose message says more."""
        return [file.absolute() for file in self.source(wildcards).files if file.is_file()]

    def source(self, wildcards: Wildcards) -> Any:
        return self._paths.source(self.owner(wildcards))

    def view(self, wildcards: Wildcards) -> View:
        owner = self.owner(wildcards)
        return owner.view if isinstance(owner, Cell) else owner if isinstance(owner, View) else owner[0]

    def examples(self, wildcards: Wildcards) -> Path:
        return self._paths.examples(self.view(wildcards))

    # Selection and prompts

    def checks_before_features(self, pattern: str) -> Callable[[Wildcards], list[Path]]:
        return lambda wildcards: (
            self._checks(wildcards) if Path(pattern.format(**wildcards)) in self.plan.missing_features else []
        )

    def encoder(self, wildcards: Wildcards) -> Any:
        file = _encoder_in_path(wildcards)
        is_done = not any(wildcards.fingerprint in str(missing) for missing in self.plan.missing_features)
        return next(iter(self._prerequisites([file], is_done)), file)

    def features(self, wildcards: Wildcards) -> Files:
        return self._paths.all_features(self.owner(wildcards))

    def selector_files(self, wildcards: Wildcards) -> list[str]:
        return [root for root in self.selection_code(wildcards).roots[1:] if Path(root).is_file()]

    def choice(self, wildcards: Wildcards) -> Any:
        return self._paths.choice(self.owner(wildcards), int(wildcards.shots))

    def checked_selections(self, wildcards: Wildcards) -> Any:
        return self.owner(wildcards)[1]

    def checked_encoders(self, wildcards: Wildcards) -> list[Path]:
        return [file for file, _ in self.owner(wildcards)[2]]

    def checked_comparisons(self, wildcards: Wildcards) -> Any:
        return [comparison for _, comparison in self.owner(wildcards)[2]]

    def seed(self, wildcards: Wildcards) -> int | None:
        return self.owner(wildcards).seed

    def selection_code(self, wildcards: Wildcards) -> Code:
        return self._paths.code.selection(wildcards.method)

    def own_setting(self, wildcards: Wildcards) -> Any:
        return self.plan.config.settings.get(wildcards.setting)

    def prompts_code(self, wildcards: Wildcards) -> Code:
        return self._paths.code.prompts(wildcards.setting)

    def selection(self, wildcards: Wildcards) -> Path:
        return self._paths.selection(self.owner(wildcards), int(wildcards.shots))

    # Inference

    def model_weights(self, wildcards: Wildcards) -> list[Any]:
        files = [self._paths.weights(*location) for location in self._paths.locations(wildcards.model)]
        checked = self._paths.model(wildcards.model)
        return self._prerequisites(files, checked.exists() and checked not in self.plan.renewed)

    def model_options(self, wildcards: Wildcards) -> Any:
        return self.plan.config.models[wildcards.model]

    def model(self, wildcards: Wildcards) -> list[Any]:
        return self._prerequisites([self._paths.model(wildcards.model)], self._is_done(wildcards))

    def environments(self, wildcards: Wildcards) -> list[Any]:
        files = map(self._paths.environment, self.plan.requirements(wildcards.model))
        return self._prerequisites(files, self._is_done(wildcards))

    def _is_done(self, wildcards: Wildcards) -> bool:
        """Of a job for a batch, for the probe, or for a sample, which is always drawn anew."""
        if wildcards.get("batch"):
            return self.batch(wildcards) not in self.plan.pending
        return bool(wildcards.get("fingerprint")) and self.owner(wildcards) not in self.plan.unprobed

    @cached_property
    def _batches(self) -> dict[str, PlannedBatch]:
        return {batch.file.stem: batch for batch in self.plan.batches}

    def batch(self, wildcards: Wildcards) -> PlannedBatch:
        return self._batches[wildcards.batch]

    def batch_content(self, wildcards: Wildcards) -> Any:
        return self.batch(wildcards).content

    def prompt_files(self, wildcards: Wildcards) -> list[Path]:
        content = self.batch(wildcards).content
        return [content.examples, *dict.fromkeys(wanted.file for wanted in content.prompt_sets)]

    def checks_before_encoding(self, wildcards: Wildcards) -> list[Path]:
        """Only for a job whose output is missing: Snakemake runs a finished job again if it gains a new input."""
        batch = self.batch(wildcards)
        return self._checks(wildcards) if batch in self.plan.pending and batch.is_to_be_encoded else []

    def checks_before_shard(self, wildcards: Wildcards) -> list[Path]:
        batch = self.batch(wildcards)
        is_first = batch in self.plan.pending and not batch.is_to_be_encoded
        return self._checks(wildcards) if is_first and not batch.shards[int(wildcards.shard)].exists() else []

    def earlier_encodings(self, wildcards: Wildcards) -> list[Path]:
        """Those of the same model and image folder, so that no picture is encoded by two jobs at once."""
        batch = self.batch(wildcards)
        if not self.checks_before_encoding(wildcards):
            return []

        def pictures(one: PlannedBatch) -> object:
            return one.model, getattr(self._paths.source(one.view).dataset, "images", None)

        # Batches that wait for drafts come last, or they would hold up the ones that make them.
        in_turn = sorted(self.plan.pending, key=lambda one: one.cells[0].draft_shots is not None)
        earlier = in_turn[: in_turn.index(batch)]
        return [one.images for one in earlier if one.images and pictures(one) == pictures(batch)]

    def encoded_images(self, wildcards: Wildcards) -> list[Path]:
        return list(filter(None, [self.batch(wildcards).images]))

    def answers(self, wildcards: Wildcards) -> Files:
        """What a cell's answers are read from; nothing if its result stands and its batch has been deleted."""
        cell = self.owner(wildcards)
        if (batch := self.plan.batch_of.get(cell)) is None:
            return {}
        return {"shards": batch.shards, "examples": batch.content.examples}

    def answers_fingerprint(self, wildcards: Wildcards) -> str:
        return self._paths.answers(self.owner(wildcards))

    # Scores

    def dataset_options(self, wildcards: Wildcards) -> Any:
        return self.plan.config.datasets[self.view(wildcards).dataset]

    def scores_code(self, wildcards: Wildcards) -> Code:
        return self._paths.code.scores(self.view(wildcards).dataset)

    def metric(self, wildcards: Wildcards) -> list[Any]:
        cell = self.owner(wildcards)
        files = [self._paths.metric(cell.view)] if cell in self.plan.batch_of else []
        return self._prerequisites(files, self._paths.is_scored(cell))

    def scoring(self, wildcards: Wildcards) -> dict[str, Any]:
        cell = self.owner(wildcards)
        answers = self._paths.answers(cell)
        batch = self.plan.batch_of.get(cell)
        return {
            "cell": cell,
            "metric": self._paths.metric(cell.view),
            "answers": answers,
            "prompt_set": batch and batch.content.cells[answers].prompts,
            "ranked": self._paths.method(cell).ranks,
            "is_oracle": self._paths.method(cell).is_oracle,
        }

    def prompt_file(self, wildcards: Wildcards) -> list[Path]:
        wanted = self.scoring(wildcards)["prompt_set"]
        return [wanted.file] if wanted else []

    # The probe, `verify` and `adopt`

    def sampling(self, wildcards: Wildcards) -> dict[str, Any]:
        paths = self._paths
        config = self.plan.config
        purpose = wildcards.get("purpose", "probe")
        if purpose == "probe":
            cells = [self.owner(wildcards)]
        else:
            cells = [cell for cell in self.plan.goals.sampled[purpose] if cell.model == wildcards.model]
        datasets = []
        for view, own in grouped(cells, lambda cell: cell.view).items():
            metric = paths.metric(view) if purpose == "verify" else None
            datasets.append(DatasetPrompts(view.name, paths.examples(view), prompt_sets(paths, own), metric))
        sizes = {"probe": config.paper.probe_queries, "verify": config.verify.prompts, "adopt": CANDIDATES_FOR_ADOPTION}
        code = paths.code.probe(wildcards.model) if purpose == "probe" else paths.code.inference(wildcards.model)
        return {"model": paths.model(wildcards.model), "datasets": datasets, "size": sizes[purpose], "code": code}

    def sampled_files(self, wildcards: Wildcards) -> list[Path]:
        datasets = self.sampling(wildcards)["datasets"]
        files = [file for one in datasets for file in (one.examples, one.metric, *(each.file for each in one.sets))]
        return list(dict.fromkeys(filter(None, files)))

    def checks_before_sample(self, wildcards: Wildcards) -> list[Path]:
        return [] if self._is_done(wildcards) else self._checks(wildcards)

    # Tables, figures, the report and MLflow

    def drawing(self, sources: str) -> Callable[[Wildcards], Any]:
        return lambda wildcards: self.plan.drawings[DRAWN / sources.format(**wildcards)]

    def drawn_from(self, sources: str) -> Callable[[Wildcards], list[Path]]:
        return lambda wildcards: self.drawing(sources)(wildcards).files

    def logged_with_file(self, wildcards: Wildcards) -> list[Path]:
        """A target that is asked for by a file's name is logged like one asked for by its own."""
        is_file = any(target_name(asked) == wildcards.target != asked for asked in self._get_asked())
        return [file for file in self._logged(wildcards.target) if is_file and file in self.plan.unlogged]

    def _logged(self, name: str) -> list[Path]:
        tracked = self.plan.tracked.items()
        return [self._paths.logged(model) for model, targets in tracked if any(one.name == name for one in targets)]

    def tracking(self, wildcards: Wildcards) -> dict[str, Any]:
        earlier = self.plan.logged.get(wildcards.model, {})
        return {"tracking": self.plan.config.mlflow, "targets": self.plan.tracked[wildcards.model], "earlier": earlier}

    def tracked_scores(self, wildcards: Wildcards) -> list[Path]:
        return list(dict.fromkeys(file for target in self.plan.tracked[wildcards.model] for file in target.files))

    def target(self, name: str) -> Callable[[Wildcards], list[Path]]:
        return lambda wildcards: self._target_files(name)

    def _target_files(self, name: str) -> list[Path]:
        paths = self._paths
        goals = self.plan.goals
        if name in goals.sampled:
            return list(dict.fromkeys(paths.findings(name, cell.model) for cell in goals.sampled[name]))
        if "adopt" in goals.sampled:
            return self._target_files("adopt")
        if name == "report":
            return [REPORT, DRAWN / "report.json"]
        files = []
        unscored = set(self.plan.unscored)
        for target in goals.targets if name == "all" else [one for one in goals.targets if one.name == name]:
            files += [*files_of(target), sources_of(target), *self._logged(target.name)]
            if target.needs_scores and all(file.exists() for file in files_of(target)):  # deleted from under it
                lost = [cell for cell in target.cells if cell in unscored]
                files += [*map(paths.scores, lost), *map(paths.generations, lost)]
        return list(dict.fromkeys(files))


class NodeLookup:
    """On a cluster node, where Snakemake reads the rules again to run one job whose inputs are complete.

    A GPU rule takes all that it needs from its wildcards and input files, so a node reads no config and makes no plan.
    """

    def encoder(self, wildcards: Wildcards) -> Path:
        return _encoder_in_path(wildcards)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def nothing(wildcards: Any) -> Any:
            return nothing if isinstance(wildcards, str) else []

        return nothing


def _encoder_in_path(wildcards: Wildcards) -> Path:
    return WORK / "weights" / f"{wildcards.encoder}.{wildcards.weights}.json"


def code_in_path(wildcards: Wildcards) -> Code:
    """The features' code as it was planned, which their path records."""
    return replace(features_code(), digest=wildcards.code, stamps={})
