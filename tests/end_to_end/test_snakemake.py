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
    project.experiment["shot"] = 1
    assert (
        project.command("run", "try", status=1).stderr
        == "Error: my.yaml: experiments.try: unknown key 'shot'; did you mean 'shots'?\n"
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_a_stopped_run_resumes_with_the_same_command(project, number):
    project.experiment.update(shots=[16], seeds=list(range(4)))
    project.config["slurm"] = {"job_minutes": 1e-4}
    project.save()
    command = [executable("mmices"), "run", "try", "--configfile", "my.yaml"]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as run:
        kept = wait_for(stored_predictions, 120)
        os.killpg(run.pid, number)
    assert 0 < kept < 24
    project.command("run", "try")
    assert stored_predictions() == 24
    assert table()[0]["seeds"] == "4"
