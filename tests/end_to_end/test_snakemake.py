"""What a user sees of Snakemake itself."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.cluster import wait_for
from tests.project import executable, mmices, stored_predictions, table

pytestmark = pytest.mark.slow


def test_no_target_lists_them_and_starts_nothing():
    done = mmices("run")
    assert all(f"  {name} " in done.stdout for name in ("quickstart", "all", "table21", "figure8"))
    assert not Path("data").exists()


def test_a_misspelt_target_or_key_and_a_failed_job_each_end_in_one_message(project):
    assert project.command("run", "tyr", status=1).stderr.endswith(
        "Error: no target is named 'tyr'; did you mean 'try'?\n"
    )
    Path("photos/3.png").unlink()
    failed = project.command("run", "try", status=1).stderr
    assert failed.count("photos/3.png: No such file") == 1
    assert "Traceback" not in failed
    assert "CalledProcessError" not in failed
    cause = "photos/3.png: No such file or directory (train.jsonl, line 7)\n"
    assert failed.endswith(cause)
    [job_log] = Path("logs/read_dataset").iterdir()
    assert job_log.read_text().endswith(cause)
    assert cause in max(Path(".snakemake/log").iterdir()).read_text()
    project.experiment["shot"] = 1
    assert (
        project.command("run", "try", status=1).stderr
        == "Error: my.yaml: experiments.try: unknown key 'shot'; did you mean 'shots'?\n"
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_a_stopped_run_resumes_with_the_same_command(project, number):
    project.experiment.update(shots=[16], seeds=list(range(4)))
    project.config["models"]["tiny"]["billions"] = 8
    project.config["slurm"] = {"job_minutes": 3e-3}
    assert len(project.plan().batches[0].shards) > 1
    project.save()
    command = [executable("mmices"), "run", "try", "--configfile", "my.yaml"]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as run:
        kept = wait_for(stored_predictions, 120)
        os.killpg(run.pid, number)
    assert 0 < kept < 24
    project.command("run", "try")
    assert stored_predictions() == 24
    assert table()[0]["seeds"] == "4"


def test_a_second_run_is_turned_away_and_a_killed_job_is_not_blamed_on_anything(project):
    Path("own.py").write_text(
        "import os, pathlib, time\n"
        "def pick(query, support, shots, rng):\n"
        "    pathlib.Path('at work').write_text(str(os.getpid()))\n"
        "    while not os.path.exists('go on'): time.sleep(0.1)\n"
        "    return [0, 1]\n"
    )
    project.config["methods"] = {"own": {"function": "own.py:pick", "features": []}}
    project.experiment.update(models=["copy-last"], methods=["own"])
    project.save()
    command = [executable("mmices"), "run", "try", "--configfile", "my.yaml"]
    for outcome in ("killed", "finished"):
        Path("at work").unlink(missing_ok=True)
        with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as first:
            worker = int(wait_for(lambda: Path("at work").exists() and Path("at work").read_text()))
            if outcome == "killed":
                os.kill(worker, signal.SIGKILL)
                assert "the job ended with no message" in first.communicate()[1]
                continue
            try:
                assert "another run is at work in this folder" in project.command("run", "try", status=1).stderr
            finally:
                Path("go on").touch()
            first.communicate()
            assert first.returncode == 0
    assert len(table()) == 1
