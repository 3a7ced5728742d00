"""Sharing out the cores and GPUs of the host that Snakemake runs on."""

import os
import random
from typing import Any

from mmices.config.schema import Config
from mmices.devices import LOCAL_GPUS, visible_gpus
from mmices.results import IMAGE_CACHE_GIGABYTES

_MOST_THREADS = 8  # that a job without a GPU can use


class Host:
    """`workflow` is Snakemake's. It settles its executor after reading the rules, so nothing is decided before."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self._settings = workflow.resource_settings

    @property
    def submits(self) -> bool:
        return self._settings.nodes is not None

    @property
    def _cores(self) -> int:
        return (self._settings.local_cores if self.submits else self._settings.cores) or 1

    def local_threads(self) -> int:
        return min(_MOST_THREADS, self._cores)

    def gpu_threads(self, wildcards: object) -> int:
        """Without a GPU, such a job takes the whole machine."""
        return max(1, self._cores // (len(visible_gpus()) or 1))

    def share_out(self, config: Config) -> None:
        """Once the scheduler exists. Jobs inherit the environment."""
        bound = config.image_cache_gigabytes
        os.environ[IMAGE_CACHE_GIGABYTES] = "" if bound is None else str(bound)
        gpus = [] if self.submits else visible_gpus()
        os.environ[LOCAL_GPUS] = ",".join(gpus)
        capacity = self._workflow.scheduler.resources
        if gpus:
            capacity["gpu"] = min(len(gpus), capacity.get("gpu", len(gpus)))
        if self.submits:
            # Snakemake does not apply --local-cores. The half is because it submits nothing while no core is free.
            capacity["_cores"] = self._cores + 0.5
            self._workflow.resource_scopes["_cores"] = "local"  # so that submitted jobs take none
            _keep_to_cores(self._cores)


def _keep_to_cores(count: int) -> None:
    """Binds this process and its children, whatever threads their libraries start. At random, as others do it too."""
    if hasattr(os, "sched_setaffinity"):
        allowed = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, random.sample(allowed, min(count, len(allowed))))
