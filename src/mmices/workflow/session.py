"""One run of Snakemake: what the rules ask about their jobs, and what is said at its start and end."""

import json
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

from mmices.config.loading import load_config
from mmices.errors import InputError
from mmices.files import WORK
from mmices.results import REPORT
from mmices.targets.catalogue import descriptions, overview
from mmices.workflow.drawings import files_of
from mmices.workflow.jobs import GPU_RULES, RUNS, Job, marker, read_ticket, write_ticket
from mmices.workflow.plan import Plan

_STARTUP_MINUTES = 20  # loading weights from a busy file system
_MARGIN = 3


@contextmanager
def _reporting_errors() -> Iterator[None]:
    """Snakemake would wrap the message in a traceback."""
    try:
        yield
    except InputError as error:
        sys.exit(f"Error: {error}")


class Session:
    """On the submitting host. `workflow` is Snakemake's object of that name."""

    def __init__(self, workflow: Any) -> None:
        self._workflow, self.run = workflow, uuid.uuid4().hex[:8]
        settings = workflow.config_settings
        self._files = [Path(os.path.relpath(file)) for file in settings.configfiles or ()]
        with _reporting_errors():
            self.config = load_config(self._files, dict(settings.config or {}))
            self.overview = overview(self.config)
        os.environ.setdefault("TQDM_MININTERVAL", "0.5" if sys.stderr.isatty() else "10")

    def target_names(self) -> list[str]:
        for name in self.config.experiments.keys() & {rule.name for rule in self._workflow.rules}:
            sys.exit(f"Error: experiments.{name}: that name is taken by a rule of the workflow")
        return list(descriptions(self.config))

    @property
    def targets(self) -> list[str]:
        """Snakemake knows them only once the Snakefile has been read."""
        return sorted(set(self._workflow.dag_settings.targets) - {"help"})

    @cached_property
    def plan(self) -> Plan:
        dag = self._workflow.dag_settings
        with _reporting_errors():
            return Plan(self.config, self.targets, force=bool(dag.forceall or dag.forcetargets or dag.forcerun))

    @cached_property
    def _jobs(self) -> dict[tuple[str, str], Job]:
        return {(job.rule, job.label): job for job in self.plan.jobs}

    def _markers(self, jobs: Any) -> list[str]:
        return sorted(marker(job.rule, job.label, self.run) for job in jobs)

    def goal(self, wildcards: Any) -> list[str]:
        """The jobs that no other waits for. With none, a file that exists: Snakemake runs a rule that has no input."""
        last = set(self.plan.jobs).difference(*(job.after for job in self.plan.jobs))
        return self._markers(last) or list(map(str, self.plan.drawings.proofs))

    def inputs(self, rule: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: self._markers(self._jobs[rule, wildcards.label].after)

    def threads(self) -> int:
        """Locally a GPU job takes the whole machine, so that two never share one device."""
        return self._workflow.resource_settings.cores or 1

    def _resources(self, job: Job) -> dict[str, Any]:
        return (
            self.config.slurm.model_dump() | {"minutes": job.minutes, "memory_mb": job.memory_mb}
            if job.rule in GPU_RULES
            else {}
        )

    def resources(self, rule: str, wildcards: Any) -> dict[str, Any]:
        return self._resources(self._jobs[rule, wildcards.label])

    def start(self) -> None:
        for job in self.plan.jobs:
            write_ticket(job, self.run, self._resources(job))

    def succeed(self) -> None:
        self._clean()
        shutil.rmtree(RUNS / self.run, ignore_errors=True)
        for target in self.plan.targets if "all" not in self.targets else ():
            files = files_of(target)
            if not target.is_figure:
                table = files[1].read_text(encoding="utf-8")
                print("\n" + table.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
            print(f"See {', '.join(map(str, files))}", file=sys.stderr)
        if "all" in self.targets:
            print("The tables are in results/tables and the figures in results/figures.", file=sys.stderr)
        if "report" in self.targets:
            print(f"See {REPORT}", file=sys.stderr)
        for job in self.plan.jobs:
            if job.rule == "compare":
                print(json.loads(job.calls[0]["output"].read_bytes())["summary"])
        if self.plan.cells:
            own_store = self.config.mlflow != load_config().mlflow
            options = "".join(f" --configfile {file}" for file in self._files if own_store)
            print(f"To compare the runs in MLflow: {_command()} ui{options}", file=sys.stderr)

    def fail(self) -> None:
        """Tickets stay, since jobs on a cluster may outlive this process."""
        self._clean()
        messages = dict.fromkeys(file.read_text(encoding="utf-8") for file in sorted((RUNS / self.run).glob("*.error")))
        for message in messages:
            print(f"\nError: {message}", file=sys.stderr)
        if not messages:
            print(
                "\nA job was stopped from outside: by you, or for its time or memory. "
                "A cluster job's own log is in .snakemake/slurm_logs.",
                file=sys.stderr,
            )
        print("\nFinished work is kept; run the same command to go on.", file=sys.stderr)

    def _clean(self) -> None:
        for done in WORK.glob(f"*/*.{self.run}.done"):
            done.unlink(missing_ok=True)


class NodeSession:
    """On a cluster node, where Snakemake reads the Snakefile again to run one job, whose inputs are complete."""

    overview = ""

    def target_names(self) -> list[str]:
        return []

    def goal(self, wildcards: Any) -> list[str]:
        return []

    def inputs(self, rule: str) -> list[str]:
        return []

    def threads(self) -> int:
        """All that SLURM granted, which the submitting host's core count must not cap."""
        return int(os.environ.get("SLURM_CPUS_PER_TASK", 1))

    def resources(self, rule: str, wildcards: Any) -> dict[str, Any]:
        return read_ticket(rule, wildcards.label, wildcards.run)["resources"]


def _command() -> str:
    """As the user can type it: an environment that was never activated is not on the PATH."""
    if launcher := os.environ.get("MMICES_LAUNCHER"):
        return f"{launcher} mmices"
    return "mmices" if shutil.which("mmices") else os.path.relpath(Path(sys.executable).with_name("mmices"))


def gpu_resources(session: Session | NodeSession, rule: str) -> dict[str, Any]:
    """A GPU rule's resources. Time and memory grow with each attempt."""

    def asked(compute: Callable[[dict[str, Any], int], Any]) -> Callable[..., Any]:
        return lambda wildcards, attempt: compute(session.resources(rule, wildcards), attempt)

    return {
        "gpu": 1,
        "tasks": 0,  # else SLURM may start the script once per GPU
        "gpu_model": asked(lambda job, _: job["gpu_type"]),
        "slurm_partition": asked(lambda job, _: job["partition"]),
        "slurm_account": asked(lambda job, _: job["account"]),
        "cpus_per_task": asked(lambda job, _: job["cpus"]),
        "mem_mb": asked(lambda job, attempt: job["memory_mb"] * (attempt + 1) // 2),
        "runtime": asked(
            lambda job, attempt: min(job["max_minutes"], attempt * ceil(_STARTUP_MINUTES + _MARGIN * job["minutes"]))
        ),
    }
