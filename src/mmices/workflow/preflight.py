"""What can be known to go wrong before anything is downloaded or submitted. Each problem comes with its remedy."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mmices.download.archives import archive_path, archive_url
from mmices.download.weights import ask_hub
from mmices.errors import InputError
from mmices.metrics.metrics import Metric, metric_named
from mmices.targets.declaration import task_of
from mmices.workflow import disk, slurm
from mmices.workflow.plan import Plan


def local_problems(plan: Plan, jobs: Sequence[Any]) -> list[str]:
    """`jobs` are all that Snakemake will run."""
    return [*_missing_programs(_metrics(plan, jobs)), *disk.shortages(disk.download_needs(plan))]


def cluster_problems(plan: Plan, executor: Any, jobs: Sequence[Any]) -> list[str]:
    metrics = _metrics(plan, jobs)
    archives = [*plan.missing_archives, *(name for one in metrics for name in one.archives(plan.config.downloads))]
    with ThreadPoolExecutor(32) as pool:
        of_archives = [pool.submit(_archive_problem, plan, name) for name in dict.fromkeys(archives)]
        of_weights = {location: pool.submit(ask_hub, location, kind) for location, kind in disk.weights_to_fetch(plan)}
        problems = [*_slurm_problems(executor, [job for job in jobs if not job.is_local]), *_missing_programs(metrics)]
        problems += filter(None, (answer.result() for answer in of_archives))
    hub_sizes = {}
    for location, answer in of_weights.items():
        try:
            hub_sizes[location] = answer.result()
        except InputError as error:
            problems.append(str(error))
    return [*problems, *disk.shortages([*disk.download_needs(plan, hub_sizes), disk.results_need(plan)])]


def _slurm_problems(executor: Any, jobs: Sequence[Any]) -> Iterator[str]:
    if not jobs:
        return
    longest = max(jobs, key=lambda job: job.resources.get("runtime") or 0)
    largest = max(jobs, key=lambda job: job.resources.get("mem_mb") or 0)
    refusals = {slurm.refusal(executor, job): job for job in dict.fromkeys([longest, largest])}
    for words, job in refusals.items():
        if words:
            asked = f"{job.resources.get('runtime')} minutes and {job.resources.get('mem_mb')} MB"
            yield (
                f"SLURM would refuse {job.name}, which asks for a GPU, {asked}: {words}. Set slurm.partition, account, "
                f"qos, gpu_type, cpus or max_minutes, or add --set-resources {job.name}:mem_mb=N."
            )
    if slurm.queued(executor.run_uuid) is None:
        yield "squeue fails, so no job's end would be noticed. Start the run on a host where it works."


def _metrics(plan: Plan, jobs: Sequence[Any]) -> list[Metric]:
    """Of the datasets whose own check of the metric would come only after a download."""
    if not any(job.name == "check_metric" for job in jobs):  # as with --until
        return []
    names: list[str] = []
    for view in {cell.view for cell in plan.unscored}:
        source = plan.paths.source(view)
        if source.archives or source.image_url or source.dataset.protocol == "paper":
            names += source.dataset.metric or [task_of(plan.config, view.dataset).default_metric([])]
    return [metric_named(name) for name in sorted(set(names))]


def _missing_programs(metrics: list[Metric]) -> Iterator[str]:
    for metric in metrics:
        for program, remedy in metric.programs.items():
            if not shutil.which(program):
                yield f"The metric {metric.name} needs `{program}`, which is not on the PATH. {remedy}"


def _archive_problem(plan: Plan, name: str) -> str | None:
    from mmices.download.http import silence_of

    downloads = plan.config.downloads
    path = archive_path(downloads, name)
    url = archive_url(downloads, name)
    if path.exists() or not (reason := silence_of(url)):
        return None
    return f"{url} does not answer ({reason}). Set downloads.mirror, or get the file yourself and put it at {path}."
