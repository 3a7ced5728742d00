"""Following jobs on SLURM, in place of the plugin's own polling.

The plugin counts a job that SLURM has forgotten, pre-empted or will never start as running, and so waits for ever.
"""

import logging
import math
import re
import shlex
import subprocess
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mmices.errors import InputError
from mmices.workflow.job import cause_in, has_started

SILENT_MINUTES = 30  # for which SLURM may fail to answer before the run stops

_ENDED = {"BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "REVOKED", "TIMEOUT"}
_ENDED_UNLESS_REQUEUED = {"NODE_FAIL", "PREEMPTED", "SPECIAL_EXIT"}
_NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid|NotAllowed|PerJob|QOSMin|MaxMemPerLimit"
    r"|NeverSatisfied|JobHoldMaxRequeue|requeued.held"
)
_USUAL_WAIT = {"None", "Priority", "Resources", "BeginTime", "Prolog", "Cleaning"}
_REMEDIES = {
    "TIMEOUT": "Lower slurm.tflops for longer limits and smaller jobs, or raise slurm.max_minutes.",
    "OUT_OF_MEMORY": "Ask for more with --set-resources RULE:mem_mb=N.",
    "FAILED": "Its own log is in .snakemake/slurm_logs, provided that the node shares this folder.",
    "PENDING": "Change the keys under `slurm` to what the cluster allows.",
}
_LOGGER = logging.getLogger("snakemake.logging")


class Status(NamedTuple):
    state: str
    reason: str = ""


def _ask(*command: str) -> list[list[str]] | None:
    """The fields of each line; None if the command fails."""
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        return [line.split("|") for line in done.stdout.splitlines() if "|" in line]
    return None


def queued(name: str, clusters: Sequence[str] = ()) -> dict[str, Status] | None:
    """By job id, all jobs of that name that SLURM still remembers."""
    lines = _ask("squeue", "--all", "--noheader", "--states=all", f"--name={name}", "--format=%i|%T|%r", *clusters)
    return None if lines is None else {job: Status(state, reason) for job, state, reason in lines}


def accounted(jobs: Sequence[str], clusters: Sequence[str] = ()) -> dict[str, Status] | None:
    """None where the cluster keeps no accounts."""
    options = ["--allocations", "--noheader", "--parsable2", "--format=JobIDRaw,State"]
    lines = _ask("sacct", *options, f"--jobs={','.join(jobs)}", *clusters)
    return None if lines is None else {job: Status(state.partition(" ")[0]) for job, state in lines}


class Watcher:
    """`executor` is the plugin's. `said` holds, by a job's log, SLURM's last word on a job that failed."""

    def __init__(self, executor: Any) -> None:
        self.said: dict[Path, str] = {}
        self._executor = executor
        self._last: dict[str, Status] = {}
        self._answered = time.monotonic()
        self._forgotten_since: dict[str, float] = {}
        self._explained = set(_USUAL_WAIT)
        self._report_error = executor.report_job_error
        executor.check_active_jobs = self.still_active
        executor.report_job_error = self._refused

    @property
    def _clusters(self) -> list[str]:
        names = getattr(self._executor, "_submitted_job_clusters", ())
        return [f"--clusters={','.join(names)}"] if names else []

    async def still_active(self, submitted: list[Any]) -> AsyncIterator[Any]:
        """Reports each job that is over to Snakemake, and yields the others."""
        known = queued(self._executor.run_uuid, self._clusters) if submitted else {}
        if known is not None:
            self._answered = time.monotonic()
            if forgotten := [one.external_jobid for one in submitted if one.external_jobid not in known]:
                known |= accounted(forgotten, self._clusters) or {}
        elif time.monotonic() - self._answered > SILENT_MINUTES * 60:
            raise InputError(f"squeue has failed for {SILENT_MINUTES} minutes. Run again once SLURM answers.")
        for one in submitted:
            if known is None or self._is_active(one, known.get(one.external_jobid)):
                yield one

    def _is_active(self, submitted: Any, status: Status | None) -> bool:
        number = submitted.external_jobid
        if status is None:
            return self._may_be_active(submitted)
        is_lasting = self._last.get(number) == status
        self._last[number] = status
        is_stuck = status.state in ("PENDING", "REQUEUE_HOLD") and _NEVER_STARTS.search(status.reason)
        if status.state == "COMPLETED":
            self._executor.report_job_success(submitted)
        elif status.state in _ENDED:
            self._fail(submitted, f"SLURM job {number} ended as {status.state}. {_REMEDIES.get(status.state, '')}")
        elif is_lasting and (is_stuck or status.state in _ENDED_UNLESS_REQUEUED):
            _ask("scancel", *self._clusters, number)
            fate = f"can never start: {status.reason}" if is_stuck else f"ended as {status.state}"
            self._fail(submitted, f"SLURM job {number} {fate}. {_REMEDIES.get(status.state, '')}")
        else:
            if status.state == "PENDING" and is_lasting and status.reason not in self._explained:
                self._explained.add(status.reason)
                _LOGGER.warning(f"SLURM job {number} is waiting: {status.reason}")
            return True
        return False

    def _may_be_active(self, submitted: Any) -> bool:
        """Of a job that SLURM has forgotten. Its outputs appear whole or not at all, but a file system may lag."""
        number = submitted.external_jobid
        if all(Path(file).exists() for file in submitted.job.output):
            self._executor.report_job_success(submitted)
            return False
        since = self._forgotten_since.setdefault(number, time.monotonic())
        if time.monotonic() - since <= self._executor.workflow.execution_settings.latency_wait:
            return True
        self._fail(submitted, f"SLURM job {number} is gone from the queue without its outputs.")
        return False

    def _refused(self, submitted: Any, msg: str | None = None, **_: object) -> None:
        """The plugin calls this when it cannot submit a job."""
        words = (msg or "").partition("\n    sbatch call:")[0]
        self._fail(submitted, f"{words} Check the keys under `slurm`; for a limit on submitted jobs, lower --jobs.")

    def _fail(self, submitted: Any, words: str) -> None:
        """Said at once, since the run may go on for a day."""
        job = submitted.job
        log = Path(job.log[0])
        self.said[log] = words.strip()
        cause = f"\n  {cause_in(log).splitlines()[0]}" if has_started(log) else ""
        _LOGGER.warning(f"[{job.name}] {self.said[log]}{cause}")
        self._report_error(submitted, msg=words)


def refusal(executor: Any, job: Any) -> str | None:
    """What sbatch would say against a job of Snakemake's, asked with the options that the plugin would give it."""
    from snakemake_executor_plugin_slurm.submit_string import get_submit_command
    from snakemake_executor_plugin_slurm.utils import set_gres_string
    from snakemake_executor_plugin_slurm.validation import validate_slurm_extra
    from snakemake_interface_common.exceptions import WorkflowError

    try:
        validate_slurm_extra(job)
        parameters = {
            "run_uuid": executor.run_uuid,
            "slurm_logfile": "/dev/null",
            "comment_str": job.name,
            "account": next(executor.get_account_arg(job)),
            "partition": executor.get_partition_arg(job),
            "workdir": None,
        }
        command = get_submit_command(job, parameters, executor.workflow.executor_settings) + set_gres_string(job)
        done = subprocess.run(
            f"{command} --test-only --wrap=true", shell=True, capture_output=True, text=True, timeout=40
        )
    except (WorkflowError, subprocess.TimeoutExpired) as error:
        return " ".join(str(error).split())
    if done.returncode:
        return " ".join(done.stderr.split())
    # By default SLURM accepts a job that is too long for its partition, and leaves it pending.
    limit = _time_limit(shlex.split(parameters["partition"]))
    return f"its partition allows {limit:.0f} minutes" if (job.resources.get("runtime") or 0) > limit else None


def _time_limit(partition_option: list[str]) -> float:
    """In minutes, of the most generous partition. sinfo writes [days-][hours:]minutes:seconds, or a word."""
    limits = []
    for text, _ in _ask("sinfo", "--noheader", "--format=%l|", *partition_option) or ():
        if not (found := re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", text)):
            return math.inf
        days, hours, minutes = (int(part or 0) for part in found.groups())
        limits.append((days * 24 + hours) * 60 + minutes)
    return max(limits, default=math.inf)
