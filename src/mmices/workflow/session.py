"""One run of Snakemake: its config and plan, and what is said at its start and end."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mmices.config.loading import load_config
from mmices.devices import DEVICE
from mmices.errors import InputError, explain, listing
from mmices.files import RESULTS, read_record
from mmices.results import REPORT
from mmices.targets.catalogue import descriptions, overview
from mmices.targets.declaration import Target
from mmices.workflow import warm_jobs
from mmices.workflow.drawings import DRAWN, files_of, is_drawn, sources_of
from mmices.workflow.host import Host
from mmices.workflow.job import ERROR, cause_in, has_started
from mmices.workflow.lookup import Lookup, NodeLookup
from mmices.workflow.notices import outdated_answers
from mmices.workflow.paths import BATCHES
from mmices.workflow.plan import Forced, Plan
from mmices.workflow.preflight import cluster_problems, local_problems
from mmices.workflow.progress import Progress
from mmices.workflow.requests import make_plan
from mmices.workflow.resources import granted_cpus
from mmices.workflow.slurm import Watcher
from mmices.workflow.terminal import LOGGER, hide_chatter, print_table

_INFERENCE_RULES = {"encode_images", "infer", "infer_locally"}


@contextmanager
def _reporting_errors() -> Iterator[None]:
    """Snakemake would wrap the message in a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        if (message := explain(error)) is None:
            raise
        sys.exit(f"{ERROR}{message}")


class Session:
    """On the submitting host. `workflow` is Snakemake's object of that name."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        settings = workflow.config_settings
        self._files = [Path(os.path.relpath(file)) for file in settings.configfiles or ()]
        if sys.argv.count("--configfile") > 1:  # Snakemake would keep only the last
            sys.exit(f"{ERROR}name all the files after one --configfile")
        with _reporting_errors():
            self.config = load_config(self._files, dict(settings.config or {}))
            self.overview = overview(self.config)
        self.host = Host(workflow)
        self.find = Lookup(lambda: self.plan, lambda: self.asked, lambda: self.host.submits)
        self.gpu_threads = self.host.gpu_threads
        self.local_threads = self.host.local_threads
        self._watcher: Watcher | None = None
        self._progress: Progress | None = None
        self._lock = FileLock(RESULTS / ".lock")
        os.environ.setdefault("TQDM_MININTERVAL", "2")
        hide_chatter(workflow.dryrun)

    def _end(self) -> None:
        self._lock.release()
        if self._progress:
            self._progress.stop()

    def target_names(self) -> list[str]:
        if taken := self.config.experiments.keys() & {rule.name for rule in self._workflow.rules}:
            sys.exit(f"{ERROR}experiments.{min(taken)}: that name is taken by a rule of the workflow")
        return list(descriptions(self.config))

    @cached_property
    def asked(self) -> list[str]:
        """Targets and files. Snakemake also makes those that -R and --until name."""
        settings = self._workflow.dag_settings
        rules = {rule.name for rule in self._workflow.rules} - descriptions(self.config).keys()
        named = {*map(str, settings.targets), *map(str, settings.forcerun), *map(str, settings.until)} - rules
        return sorted(os.path.relpath(name) if os.sep in name else name for name in named)

    @cached_property
    def plan(self) -> Plan:
        settings = self._workflow.dag_settings
        again = set(map(str, settings.forcerun)) | (set(self.asked) if settings.forcetargets else set())
        inference = any(name in _INFERENCE_RULES or str(BATCHES) in name for name in again)
        with _reporting_errors():
            plan = make_plan(
                self.config, self.asked, Forced(settings.forceall or bool(again), settings.forceall or inference)
            )
            outdated = list(plan.outdated())
            for notice in outdated_answers(plan):
                LOGGER.warning(f"\nNote: {notice}\n")
        # To force a target by its name is to draw it again.
        outdated += [sources_of(target) for target in plan.goals.targets if again & {target.name, "all"}]
        outdated += [DRAWN / "report.json"] if "report" in again else []
        self._workflow.dag.forcefiles.update(map(str, outdated))
        return plan

    def start(self) -> None:
        if not self.asked:
            return
        # Its default limit of 100 jobs a second is never reached, but starts a timer at every turn of the scheduler,
        # each of which causes another turn. With a thousand jobs waiting, that takes a whole core.
        limiter = self._workflow.scheduler.job_rate_limiter
        if limiter and (limiter.max_jobs, limiter.timespan) == (100, 1):
            self._workflow.scheduler.job_rate_limiter = None
        RESULTS.mkdir(exist_ok=True)
        try:  # Snakemake's own lock outlives a killed run. This one is the system's, and ends with the process.
            self._lock.acquire(blocking=False)
        except Timeout:
            sys.exit(f"{ERROR}another run is at work in this folder. Wait for it to end, or stop it, and run again.")
        self.host.share_out(self.config)
        with _reporting_errors():
            self._check_beforehand()

    def _check_beforehand(self) -> None:
        executor = self._workflow.scheduler._executor
        jobs = list(self._workflow.dag.needrun_jobs())
        if type(executor).__module__ == "snakemake_executor_plugin_slurm":
            self._watcher = Watcher(executor)
            problems = cluster_problems(self.plan, executor, jobs)
        else:
            problems = local_problems(self.plan, jobs)
        if problems:
            self._lock.release()
            raise InputError(f"nothing was started, because:{listing([f'- {problem}' for problem in problems], 50)}")
        warm_jobs.start(self.config, jobs)
        self._progress = Progress(self._workflow, self.find)

    def succeed(self) -> None:
        self._end()
        if not self.asked:
            return
        # With --until or --omit-from, some of what was asked for is no part of the run.
        reached = {Path(file) for job in self._workflow.dag.jobs for file in job.output}
        targets = [target for target in self.plan.goals.targets if sources_of(target) in reached]
        for sources in reached & self.plan.drawings.keys():
            if not is_drawn(self.plan.drawings[sources], sources) and not self._workflow.touch:
                sys.exit(f"{ERROR}{sources.stem} is still out of date; run the same command again.")
        if "all" not in self.asked:
            _show(targets)
        elif targets:
            print("The tables are in results/tables and the figures in results/figures.", file=sys.stderr)
        if REPORT in reached:
            print(f"See {REPORT}", file=sys.stderr)
        if any(target.needs_scores for target in targets):
            own_store = self.config.mlflow != load_config().mlflow
            options = "".join(f" --configfile {file}" for file in self._files if own_store)
            print(f"To compare the runs in MLflow: {_command()} ui{options}", file=sys.stderr)
        self._show_findings(reached)

    def _show_findings(self, reached: set[Path]) -> None:
        sampled = self.plan.goals.sampled.items()
        files = dict.fromkeys(self.plan.paths.findings(name, cell.model) for name, cells in sampled for cell in cells)
        findings = [read_record(file, dict) for file in files if file in reached]
        for found in findings:
            if found["passed"]:
                print(found["summary"])
        if failures := [found["summary"] for found in findings if not found["passed"]]:
            sys.exit("\n".join(f"{ERROR}{summary}" for summary in failures))

    def fail(self) -> None:
        """Ends the run with the causes, on the terminal and in Snakemake's own log."""
        self._end()
        logs = sorted(Path(job.log[0]) for job in self._workflow.scheduler.failed if job.log)
        said = self._watcher.said if self._watcher else {}
        causes = {cause_in(log): log for log in reversed(logs)}
        LOGGER.info("\nFinished work is kept; run the same command to go on.")
        for cause, log in causes.items():
            lines = [cause if has_started(log) or log not in said else None, said.get(log)]
            LOGGER.error(f"\nFrom {log}:\n{ERROR}" + "\n".join(filter(None, lines)))
        sys.exit(1)


class NodeSession:
    """On a cluster node."""

    overview = ""

    def __init__(self) -> None:
        self.find = NodeLookup()
        self.gpu_threads = granted_cpus()
        self.local_threads = lambda: 1
        os.environ.setdefault(DEVICE, "cuda")

    def target_names(self) -> list[str]:
        return []


def _show(targets: list[Target]) -> None:
    for target in targets:
        if not target.is_figure:
            print_table(target.name)
    for target in targets:
        print(f"See {', '.join(map(str, files_of(target)))}", file=sys.stderr)


def _command() -> str:
    """As the user can type it: an environment that was never activated is not on the PATH."""
    if launcher := os.environ.get("MMICES_LAUNCHER"):
        return f"{launcher} mmices"
    return "mmices" if shutil.which("mmices") else os.path.relpath(Path(sys.executable).with_name("mmices"))
