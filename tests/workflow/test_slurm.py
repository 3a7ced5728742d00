"""Following jobs, with what squeue and sacct say made up."""

import asyncio
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from mmices.errors import InputError
from mmices.files import write_record
from mmices.workflow import slurm
from mmices.workflow.gpu_check import check_gpu, mark_folders

FORGOTTEN = []
FAILS = None


def follow(monkeypatch, *polls, sacct=FAILS):
    """What becomes of job 7, given squeue's answers in turn."""
    answers = iter(polls)
    commands = {"squeue": lambda: next(answers), "sacct": lambda: sacct, "scancel": list}
    monkeypatch.setattr(slurm, "_ask", lambda program, *_: commands[program]())
    executor = mock.Mock(_submitted_job_clusters=(), **{"workflow.execution_settings.latency_wait": -1})
    watcher = slurm.Watcher(executor)

    async def poll(active):
        return [one async for one in executor.check_active_jobs(active)]

    active = [SimpleNamespace(external_jobid="7", job=SimpleNamespace(name="infer", log=["log"], output=["answers"]))]
    for _ in polls:
        active = asyncio.run(poll(active))
    assert len(active) + executor.report_job_success.call_count + len(watcher.said) == 1
    return "active" if active else watcher.said.get(Path("log"), "done")


def state(name, reason="None"):
    return [["7", name, reason]]


@pytest.mark.parametrize(
    ("polls", "fate"),
    [
        ([state("RUNNING"), state("COMPLETED")], "done"),
        ([state("PENDING", "Priority")] * 3, "active"),
        ([state("PENDING", "QOSMaxJobsPerUserLimit")] * 3, "active"),
        ([state("PENDING", "QOSMaxWallDurationPerJobLimit")] * 2, "can never start: QOSMaxWallDurationPerJobLimit"),
        ([state("PENDING", "launch failed requeued held")] * 2, "can never start"),
        ([state("PREEMPTED"), state("PENDING", "BeginTime"), state("RUNNING")], "active"),
        ([state("PREEMPTED")] * 2, "ended as PREEMPTED"),
        ([state("OUT_OF_MEMORY")], "mem_mb"),
        ([state("RUNNING"), FAILS, FAILS], "active"),
        ([state("RUNNING"), FORGOTTEN], "gone from the queue without its outputs"),
    ],
)
def test_a_jobs_fate(monkeypatch, polls, fate):
    assert fate in follow(monkeypatch, *polls)


def test_a_forgotten_job_is_judged_by_the_accounts_or_else_by_its_outputs(monkeypatch):
    assert "ended as CANCELLED" in follow(monkeypatch, FORGOTTEN, sacct=[["7", "CANCELLED by 0"]])
    Path("answers").touch()
    assert follow(monkeypatch, FORGOTTEN) == "done"


def test_a_slurm_that_stays_silent_stops_the_run(monkeypatch):
    monkeypatch.setattr(slurm, "SILENT_MINUTES", -1)
    with pytest.raises(InputError, match="squeue has failed"):
        follow(monkeypatch, FAILS)


def test_a_node_with_its_own_folder_of_the_same_name_is_found_out():
    Path("photos").mkdir()
    mark_folders([Path("results"), Path("cache")], [Path("photos")], Path("marks"))
    check_gpu(Path("marks"), Path("findings"))
    assert "GB free" in Path("findings").read_text()
    write_record(Path("cache/.mmices-shared"), "another host's")
    Path("photos").rmdir()
    with pytest.raises(InputError, match=r"does not share[^\n]*\n  photos\n  cache$"):
        check_gpu(Path("marks"), Path("findings"))
