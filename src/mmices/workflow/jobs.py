"""Jobs, and the tickets through which they reach the process that does the work.

A job's results are files that Snakemake does not own, and so never deletes. Its one declared output is a marker
beside them, named for this run. A ticket holds all its arguments, so a cluster node needs no config and no plan.
"""

import json
import re
import signal
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmices.errors import explain
from mmices.files import WORK, digest, write_text

GPU_RULES = ("features", "images", "infer", "probe", "compare")
_NEEDS_CONTEXT = ("check_selection", "check_scoring", "select", "infer", "score")  # their errors name no file
RUNS = WORK / "runs"


@dataclass(eq=False)
class Job:
    """Calls of one rule's function, in one process."""

    rule: str
    about: str
    calls: list[dict[str, Any]] = field(default_factory=list)
    after: set["Job"] = field(default_factory=set)
    minutes: float = 0.0
    memory_mb: int = 0

    @property
    def label(self) -> str:
        """Safe in a file name, a wildcard and a shell."""
        return f"{re.sub(r'[^A-Za-z0-9]+', '-', self.about)[:60].strip('-')}-{digest(self.about)[:6]}".lstrip("-")


def marker(rule: str, label: str = "{label}", run: str = "{run}") -> str:
    return f"{WORK}/{rule}/{label}.{run}.done"


def ticket(rule: str, label: str, run: str) -> Path:
    return RUNS / run / f"{rule}.{label}.json"


def write_ticket(job: Job, run: str, resources: dict[str, Any]) -> None:
    from pydantic_core import to_json

    content = {"about": job.about, "calls": job.calls, "resources": resources}
    write_text(ticket(job.rule, job.label, run), to_json(content).decode())


def read_ticket(rule: str, label: str, run: str) -> dict[str, Any]:
    return json.loads(ticket(rule, label, run).read_bytes())


def perform(function: Callable[..., None], snakemake: Any) -> None:
    """Call a stage's function with each set of arguments on the job's ticket, converted to its annotated types."""
    from pydantic import validate_call

    rule = snakemake.rule.removeprefix("run_")  # the prefix leaves plain words free for experiments
    place = rule, snakemake.wildcards.label, snakemake.wildcards.run
    content, failure = read_ticket(*place), ticket(*place).with_suffix(".error")
    print(f"[{rule}] {content['about']}", file=sys.stderr, flush=True)
    # SLURM ends a job with SIGTERM; as an exception it lets finished work be written out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        for arguments in content["calls"]:
            validate_call(function)(**arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        message = explain(error)
        text = (
            f"{content['about']}: {message}"
            if message and rule in _NEEDS_CONTEXT
            else message or traceback.format_exc()
        )
        try:
            write_text(failure, text)  # shown once, at the end of the run
        except OSError:
            print(f"Error: {text}", file=sys.stderr)
        sys.exit(1)
    failure.unlink(missing_ok=True)
    Path(snakemake.output[0]).touch()
