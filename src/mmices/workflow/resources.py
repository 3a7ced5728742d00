"""What a GPU job asks of SLURM."""

import os
import re
from collections.abc import Callable
from math import ceil
from typing import Any

from mmices.backends.backend import backend_for
from mmices.workflow import estimates
from mmices.workflow.lookup import Lookup, NodeLookup, Wildcards

_STARTUP_MINUTES = 20  # loading weights from a busy file system
_MARGIN = 3


def phases(find: Lookup, rule: str, wildcards: Wildcards) -> dict[str, float]:
    """The minutes that a job would take on a GPU, by the unit of its work. Empty for a light job."""
    paths = find.plan.paths
    if rule == "extract_features":
        unit = "image" if wildcards.modality == "image" else "text"
        return {unit: estimates.feature_minutes(find.source(wildcards).size, wildcards.modality)}
    if rule == "extract_draft_features":
        return {"text": estimates.feature_minutes(paths.source(find.view(wildcards)).size, "draft")}
    if rule == "encode_images":
        return {"image": estimates.encoding_minutes(paths, find.batch(wildcards).cells)}
    if rule == "infer":
        batch = find.batch(wildcards)
        answering = {"prompt": estimates.inference_minutes(paths, batch.cells) / len(batch.shards)}
        return answering if batch.images else {"image": estimates.encoding_minutes(paths, batch.cells), **answering}
    if rule == "infer_locally" and backend_for(paths.config.models[wildcards.model]).is_paid:
        requests = sum(paths.source(cell.view).size.queries for cell in find.batch(wildcards).cells)
        return {"prompt": requests * estimates.SERVED_MINUTES_PER_PROMPT}
    if rule == "probe_model":
        cells = [find.owner(wildcards)]
        return {"image": estimates.encoding_minutes(paths, cells), "prompt": estimates.inference_minutes(paths, cells)}
    if rule in ("compare_engines", "adopt_answers"):
        return {"prompt": estimates.sample_minutes(paths.config, "verify" if rule == "compare_engines" else "adopt")}
    return {}


def _memory_mb(find: Lookup, rule: str, wildcards: Wildcards) -> int:
    model = None if rule.startswith("extract_") else wildcards.get("model")
    return (2 if rule == "compare_engines" else 1) * estimates.memory_mb(find.plan.paths, model)


def gpu_resources(find: Lookup | NodeLookup, rule: str) -> dict[str, Any]:
    """Time and memory grow with each attempt."""
    one_gpu = {"gpu": 1, "tasks": 0}  # with any other count of tasks, SLURM may start the script once per GPU
    if isinstance(find, NodeLookup):
        return one_gpu | {"cpus_per_task": granted_cpus()}

    def configured(key: str) -> Callable[[Wildcards], Any]:
        return lambda wildcards: getattr(find.plan.config.slurm, key)

    def memory(wildcards: Wildcards, attempt: int) -> int:
        return _memory_mb(find, rule, wildcards) * (attempt + 1) // 2

    def runtime(wildcards: Wildcards, attempt: int) -> int:
        minutes = ceil(_STARTUP_MINUTES + _MARGIN * sum(phases(find, rule, wildcards).values()))
        return min(find.plan.config.slurm.max_minutes, attempt * minutes)

    def odd_type() -> str | None:
        """The plugin refuses a type such as a100-80gb, so that is asked for among the extra options."""
        name = find.plan.config.slurm.gpu_type
        return name if name and find.on_cluster() and not re.fullmatch(r"[\w.]+", name) else None

    def extra(wildcards: Wildcards) -> str | None:
        options = [odd_type() and f"-G {odd_type()}:1", find.plan.config.slurm.extra]
        return " ".join(filter(None, options)) or None

    return one_gpu | {
        "gpu": lambda wildcards: None if odd_type() else 1,
        "gpu_model": lambda wildcards: None if odd_type() else find.plan.config.slurm.gpu_type,
        "slurm_extra": extra,
        "qos": configured("qos"),
        "constraint": configured("constraint"),
        "slurm_partition": configured("partition"),
        "slurm_account": configured("account"),
        "cpus_per_task": configured("cpus"),
        "mem_mb": memory,
        "runtime": runtime,
    }


def granted_cpus() -> int:
    """On a node: all that SLURM gave the job, which the submitting host's core count must not cap."""
    return int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
