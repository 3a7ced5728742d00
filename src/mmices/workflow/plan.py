"""The plan: every job that some targets still need. Making one reads the disk and writes nothing."""

from collections.abc import Iterable, Sequence

from mmices.cells import Cell, draft_of
from mmices.config.loading import load_config
from mmices.config.models import Baseline
from mmices.config.schema import Config
from mmices.errors import InputError
from mmices.files import RESULTS, digest
from mmices.targets.catalogue import find_targets
from mmices.targets.declaration import Target
from mmices.tracking.store import is_logged, receipt
from mmices.workflow.answers import Answers, by_model, by_view
from mmices.workflow.drawings import Drawings, sheaf
from mmices.workflow.estimates import REFERENCE_MINUTES_PER_PROMPT, inference_minutes, memory_mb
from mmices.workflow.inputs import Inputs
from mmices.workflow.jobs import GPU_RULES

_CHECKS = ("examples", "weights", "environment", "check_model", "check_selection", "check_scoring")


def _cells(targets: Iterable[Target]) -> list[Cell]:
    return list(dict.fromkeys(cell for target in targets for cell in target.cells))


def _cells_to_verify(config: Config, named: list[Target]) -> list[Cell]:
    """Of `verify.targets`, else the targets named with it, else the user's own experiments, else the quickstart."""
    bundled = load_config().experiments
    own = [name for name, experiment in config.experiments.items() if experiment != bundled.get(name)]
    targets = find_targets(config, config.verify.targets or ()) or named or find_targets(config, own or ["quickstart"])
    cells = _cells(target for target in targets if target.needs_scores)
    cells = [cell for cell in cells if not isinstance(config.models[cell.model], Baseline)]
    if not cells:
        raise InputError("verify: these targets run no model; name one that does, as in `snakemake table1 verify`")
    # Prompts that need drafts would cost a whole pass over the data first.
    undrafted = {cell.model for cell in cells if not draft_of(cell)}
    return [cell for cell in cells if not draft_of(cell) or cell.model not in undrafted]


class Plan:
    def __init__(self, config: Config, names: Sequence[str], force: bool = False) -> None:
        """`force` draws finished tables and figures again."""
        self.config, self.targets, self.inputs = config, find_targets(config, names), Inputs(config)
        self._at = self.inputs.at
        self.cells = _cells(target for target in self.targets if target.needs_scores)
        probed = _cells(target for target in self.targets if target.layout == "probe")
        probed = [cell for cell in probed if not self._at.probe(cell).exists()]
        shown = _cells(target for target in self.targets if target.layout == "settings")
        verified = _cells_to_verify(config, self.targets) if "verify" in names else []

        self.answers = Answers(self.inputs, self.cells, [*probed, *shown, *verified])
        for model, cells in by_model(probed).items():
            self._plan_probe(model, cells)
        for model, cells in by_model(verified).items():
            self._plan_verification(model, cells)
        self.drawings = Drawings(self.inputs, force)
        for target in self.targets:
            self.drawings.plan_target(target)
        if "report" in names:
            self.drawings.plan_report()
        self._plan_tracking()

        self.jobs = list(self.inputs.jobs.values())
        checks = {job for job in self.jobs if job.rule in _CHECKS}
        for job in self.jobs:
            if job.rule in GPU_RULES:  # bad input of any kind shows before any GPU time is spent
                job.after |= checks

    def _plan_probe(self, model: str, cells: list[Cell]) -> None:
        examples = [self.inputs.examples(cell.view) for cell in cells]
        prompts, outputs = list(map(self.inputs.prompts, cells)), list(map(self._at.probe, cells))
        arguments = {
            "subject": self.inputs.subject(model),
            "examples": examples,
            "prompts": prompts,
            "queries": self.config.paper.probe_queries,
            "outputs": outputs,
        }
        job = self.inputs.add("probe", model, arguments, [*examples, *(one["file"] for one in prompts)], outputs)
        job.after |= self.answers.checked(model) | set(filter(None, [self.answers.image_jobs.get(model)]))
        job.minutes, job.memory_mb = inference_minutes(self._at, cells), memory_mb(self.config, model)

    def _plan_verification(self, model: str, cells: list[Cell]) -> None:
        groups = by_view(cells)
        assignments = [self.answers.assignment(own) for own in groups.values()]
        arguments = {
            "subject": self.inputs.subject(model),
            "assignments": [one.fields for one in assignments],
            "scorings": [self.answers.scoring(view)["scoring"] for view in groups],
            "prompts": self.config.verify.prompts,
            "output": RESULTS / "verify" / f"{model}.json",
        }
        needs = [path for one in assignments for path in one.needs]
        job = self.inputs.add("compare", f"both engines on {model}", arguments, needs)
        job.after |= self.answers.checked(model, reference=True)
        job.minutes = self.config.verify.prompts * REFERENCE_MINUTES_PER_PROMPT
        job.memory_mb = 2 * memory_mb(self.config, model)

    def _plan_tracking(self) -> None:
        """A job per batch, so that runs appear as they finish; then one for the curves and whatever is left."""
        tracking, early = self.config.mlflow, set()
        batches = [job for job in self.inputs.jobs.values() if job.rule == "score"]
        for job in batches if len(batches) > 1 else ():
            scores = [path for call in job.calls for path in call["outputs"]]
            call = {"tracking": tracking, "scores": scores, "sheaves": [], "receipts": {}}
            early.add(self.inputs.add("track", job.about, call, scores))
        scored = [target for target in self.targets if target.needs_scores]
        receipts = {receipt(tracking, one.name): digest(list(map(self._at.scores, one.cells))) for one in scored}
        if not all(is_logged(tracking, *entry) for entry in receipts.items()):
            scores, sheaves = list(map(self._at.scores, self.cells)), [sheaf(self.inputs, target) for target in scored]
            call = {"tracking": tracking, "scores": scores, "sheaves": sheaves, "receipts": receipts}
            self.inputs.add("track", "all results", call, scores).after |= early
