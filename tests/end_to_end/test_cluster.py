"""A small experiment on a real SLURM that refuses, cancels, pre-empts and times out its jobs."""

import json
import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.cluster import QUICK_POLLING, jobs, output, processes_in, slurm, wait_for
from tests.project import executable, table
from tests.server import serve

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def hold():
    with slurm() as file:
        yield file


@pytest.fixture(autouse=True)
def _cluster(hold, monkeypatch):
    monkeypatch.setenv("MMICES_DEVICE", "cpu")
    yield
    hold.unlink(missing_ok=True)
    output("scancel", "--user=root")


@contextmanager
def running(project, *options):
    project.write()
    command = [executable("mmices"), "run", "try", "--profile", "slurm", "--configfile", "my.yaml", *QUICK_POLLING]
    with Path("log").open("w") as log, subprocess.Popen([*command, *options], stdout=log, stderr=log) as run:
        try:
            yield run
        finally:
            run.kill()


def said():
    return Path("log").read_text()


def finished(project, *options, status=0):
    with running(project, *options) as run:
        assert run.wait(600) == status, said()[-4000:]
    return said()


def test_every_problem_is_listed_before_anything_is_downloaded_or_submitted(project, monkeypatch):
    remote = Path("remote").absolute()
    for name in ("fine", "gated", "vast"):
        size = 10**15 if name == "vast" else 1
        listed = {"id": name, "siblings": [{"rfilename": "model.safetensors", "size": size}]}
        (remote / "api/models/lab").mkdir(parents=True, exist_ok=True)
        (remote / "api/models/lab" / name).write_text(json.dumps(listed))
        (remote / f"lab/{name}/resolve/main").mkdir(parents=True)
        if name != "gated":
            (remote / f"lab/{name}/resolve/main/model.safetensors").write_text("x")
        project.config["models"][name] = {"family": "transformers", "path": f"lab/{name}", "billions": 1}
    for name in ("train2014.zip", "annotations_trainval2014.zip", "caption_datasets.zip"):
        (remote / name).write_text("x")
    Path("bin").mkdir()
    for program in Path("/usr/bin").iterdir():
        if program.name != "java":
            Path("bin", program.name).symlink_to(program)
    project.experiment.update(models=["fine", "gated", "vast"], datasets=["coco"])
    submitted = jobs("%i")
    with serve(remote) as server:
        project.config |= {"downloads": {"mirror": server.url}, "slurm": {"partition": "gpus"}}
        for name, value in {"HF_ENDPOINT": server.url, "HF_HOME": "home", "PATH": Path("bin").absolute()}.items():
            monkeypatch.setenv(name, str(value))
        start = time.monotonic()
        problems = finished(project, status=1).partition("nothing was started")[2].splitlines()[1:]
    assert time.monotonic() - start < 60
    expected = ["invalid partition specified: gpus", "needs `java`", "val2014.zip does not", "'lab/gated'", "HF_HOME"]
    assert len(problems) == len(expected), problems
    for words, problem in zip(expected, problems, strict=True):
        assert words in problem
    assert {span for name, span in server.requests if name.endswith(".zip")} == {"bytes=0-0"}
    assert jobs("%i") == submitted


def test_a_time_that_the_partition_never_grants_is_refused(project):
    project.config["slurm"] = {"partition": "brief"}
    assert "its partition allows 5 minutes" in finished(project, status=1).partition("nothing was started")[2]


def test_a_job_that_is_refused_later_ends_the_run_with_slurms_words(project):
    project.config["slurm"] = {"partition": "main"}
    try:
        with running(project) as run:
            wait_for(Path("logs").exists)  # the first job, which follows the checks
            output("scontrol", "update", "PartitionName=main", "State=DRAIN")
            wait_for(lambda: "Required partition not available" in said(), 300)
            assert run.wait(300) == 1
    finally:
        output("scontrol", "update", "PartitionName=main", "State=UP")
    assert "Required partition not available" in said().rpartition("Error: ")[2]


def test_a_node_whose_torch_cannot_use_its_gpu_fails_before_any_other_job(project, monkeypatch):
    monkeypatch.delenv("MMICES_DEVICE")
    before = len(jobs("%i"))
    cause = finished(project, status=1).rpartition("Error: ")[2]
    assert "finds no GPU" in cause
    assert "torch 2." in cause
    assert all(
        comment.startswith("rule_check_gpu")
        for comment in output("squeue", "-h", "-tall", "-Si", "-o%k").split()[before:]
    )


def is_job(process):
    """A script, or a fork of the warm process."""
    command = "".join(process.cmdline())
    return ".snakemake/scripts" in command or (
        "forkserver" in command and process.parent().cmdline() == process.cmdline()
    )


def local_jobs(run):
    """The processors that each script below Snakemake may use."""
    with suppress(psutil.Error):
        pythons = [one for one in psutil.Process(run.pid).children(recursive=True) if one.name().startswith("python")]
        return [one.cpu_affinity() for one in pythons if is_job(one)]
    return []


def test_cancelled_pre_empted_and_timed_out_jobs_give_the_undisturbed_table(project, hold, tmp_path_factory):
    project.config["datasets"]["mine"]["queries"] = "train.jsonl"
    project.config["models"]["tiny"]["billions"] = 8
    project.experiment["shots"] = [1, 2]
    project.config["slurm"] = {"gpu_type": "a100-80gb", "constraint": "fast", "extra": "--nice=7", "cpus": 1}
    project.config["slurm"] |= {"partition": "gpu", "tflops": 1, "job_minutes": 0.22}
    assert len(project.plan().batches[0].shards) == 4
    hold.touch()
    samples = []

    def held():
        assert run.poll() is None, said()[-4000:]
        samples.append(local_jobs(run))
        found = [line.split()[:2] for line in jobs("%N %i %k", "running") if "rule_infer" in line]
        return len(found) == 4 and sorted(found)

    with running(project, "--local-cores", "1") as run:
        nodes, numbers = zip(*wait_for(held, 240), strict=True)
        assert nodes == ("node1", "node1", "node2", "node2")
        shown = output("scontrol", "show", "job", numbers[0])
        assert all(words in shown for words in ("gpu:a100-80gb:1", "Features=fast", "Nice=7"))
        output("sbatch", "-p", "urgent", "-w", "node1", "--gpus=a100-80gb:2", "-o", os.devnull, "--wrap=true")
        output("scancel", numbers[2])
        output("scontrol", "update", f"JobId={numbers[3]}", "TimeLimit=1")
        for number, state in zip(numbers, ["PREEMPTED", "PREEMPTED", "CANCELLED", "TIMEOUT"], strict=True):
            wait_for(lambda: f"job {number} ended as {state}" in said(), 180)  # noqa: B023
        hold.unlink()
        wait_for(lambda: samples.append(local_jobs(run)) or run.poll() is not None, 600)
        assert run.returncode == 0, said()[-4000:]
    assert max(map(len, samples)) == 1
    assert {len(processors) for sample in samples for processors in sample} == {1}
    wait_for(lambda: not processes_in(Path.cwd()), 20)

    disturbed = table(), project.predictions()
    Path("results").rename("disturbed")
    project.run()
    assert (table(), project.predictions()) == disturbed
    assert len({row["generation"] for row in disturbed[1]}) > 1
