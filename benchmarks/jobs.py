"""Running a plan's jobs one by one, to see each rule's time and memory."""

import sys
from collections.abc import Callable, Mapping
from graphlib import TopologicalSorter
from pathlib import Path

from benchmarks.measuring import process
from mmices.config.loading import load_config
from mmices.files import bundled
from mmices.workflow.jobs import Job, write_ticket
from mmices.workflow.plan import Plan

_LAUNCH = (
    "import runpy, sys; from types import SimpleNamespace as Of; script, rule, label = sys.argv[1:];"
    "runpy.run_path(script, {'snakemake': Of(rule=rule, wildcards=Of(label=label, run='0'), output=['done'])})"
)


def run_jobs(
    targets: list[str], instead: Mapping[str, Callable[[Job], None]] | None = None
) -> dict[str, tuple[float, float]]:
    """Per rule, the total seconds and the peak gigabytes. `instead` stands in for some rules."""
    found: dict[str, tuple[float, float]] = {}
    jobs = Plan(load_config([Path("my.yaml")]), targets).jobs
    for job in TopologicalSorter({job: job.after for job in jobs}).static_order():
        if instead and job.rule in instead:
            instead[job.rule](job)
            continue
        write_ticket(job, "0", {})
        script = bundled(f"workflow/scripts/run_{'infer' if job.rule == 'baseline' else job.rule}.py")
        time, memory = process(sys.executable, "-c", _LAUNCH, script, job.rule, job.label)
        total, peak = found.get(job.rule, (0, 0))
        found[job.rule] = total + time, max(peak, memory)
    return found
