"""`snakemake all` in miniature from an empty folder: locally, and on SLURM with a job cancelled midway."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmices.targets.paper import PAPER
from tests.cluster import QUICK_POLLING, jobs, output, processes_in, slurm, wait_for
from tests.latex import compile_tables
from tests.miniature import write_archives, write_config
from tests.needs import nltk_data, program
from tests.project import executable, mmices, stored_predictions, table
from tests.server import serve

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    archives = tmp_path_factory.mktemp("archives")
    with serve(archives) as server:
        server.checksums = write_archives(archives)
        yield server


@pytest.fixture(scope="module")
def empty_folder(tmp_path_factory, text_encoder, mirror):
    program("java")
    nltk_data()

    def make(name):
        folder = tmp_path_factory.mktemp(name)
        write_config(folder, mirror.url, mirror.checksums, text_encoder)
        return folder

    return make


def snakemake(folder, *arguments):
    return mmices(*arguments, "--configfile", "my.yaml", program="snakemake", cwd=folder)


@pytest.fixture(scope="module")
def local(empty_folder):
    folder = empty_folder("local")
    snakemake(folder, "all", "report")
    return folder


def tables(folder):
    return {file.name: file.read_text() for file in (folder / "results/tables").glob("*.*")}


def test_every_table_and_figure_is_produced(local):
    for name in PAPER:
        if name.startswith("table"):
            assert table(name, local)
            assert r"\bottomrule" in tables(local)[f"{name}.tex"]
            assert name == "table4" or "A subset of the data" in tables(local)[f"{name}.md"]
        else:
            assert (local / f"results/figures/{name}.pdf").read_bytes().startswith(b"%PDF")
            # Axes and text are black or grey, so colour below the legend is data.
            pixels = np.asarray(Image.open(local / f"results/figures/{name}.png").convert("HSV"))
            assert (pixels[len(pixels) // 5 :, :, 1] > 128).sum() > 300
    assert not [name for name in tables(local) if "vs-paper" in name]
    assert [row["Support examples"] for row in table("table5", local)] == ["349", "191", "1921", "60"]
    assert len({row["mean"] for row in table("table22", local)}) > 2
    assert (local / "results/report.html").stat().st_size < 25e6


def test_every_table_compiles(local):
    files = sorted((local / "results/tables").glob("*.tex"))
    assert len(files) > 20
    compile_tables(files)


def test_nothing_is_left_to_do_even_without_snakemakes_memory(local):
    shutil.rmtree(local / ".snakemake")
    assert "Nothing to be done" in snakemake(local, "all", "report").stderr
    assert "Jobs       0 on a GPU" in mmices("plan", "all", "--configfile", "my.yaml", cwd=local).stdout


ON_THE_CLUSTER = ["table21", "table22", "figure6"]  # between them, every kind of GPU job of the paper


def test_slurm_with_a_cancelled_job_gives_the_tables_of_a_local_run(local, empty_folder, monkeypatch):
    monkeypatch.setenv("MMICES_DEVICE", "cpu")
    folder = empty_folder("cluster")
    command = [
        executable("snakemake"),
        "--profile",
        "slurm",
        *ON_THE_CLUSTER,
        "--configfile",
        "my.yaml",
        *QUICK_POLLING,
    ]
    with slurm(), Path("log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as run:
        try:

            def job_at_work():
                assert run.poll() is None, Path("log").read_text()[-5000:]
                logs = (folder / ".snakemake/slurm_logs/rule_infer").rglob("*.log")
                return next(
                    (
                        file.stem
                        for file in logs
                        if "Running on" in file.read_text() and file.stem in jobs("%i", "running")
                    ),
                    None,
                )

            cancelled = wait_for(job_at_work, 600)
            subprocess.run(["scancel", cancelled], check=True)
            assert run.wait(900) == 0, Path("log").read_text()[-5000:]
        finally:
            run.terminate()
        submitted = [line.split("|") for line in jobs("%i|%T|%P|%m|%l|%k")]
        [(*_, memory, limit, comment)] = [job for job in submitted if job[:2] == [cancelled, "CANCELLED"]]
        [retry] = [job for job in submitted if job[5] == comment and job[1] == "COMPLETED"]
        assert retry[3] != memory
        assert retry[4] != limit
        assert {job[2] for job in submitted} == {"gpu"}
        assert {re.match(r"rule_(\w+?)_wildcards", job[5])[1] for job in submitted} == {
            "check_gpu",
            "extract_features",
            "extract_draft_features",
            "infer",
            "probe_model",
        }
        logs = [file.read_text() for file in (folder / ".snakemake/slurm_logs").rglob("*.log")]
        assert max(text.count("[infer] ") for text in logs) == 1  # the script starts once per job, not once per task
        assert "a100:1" in output("scontrol", "show", "job", retry[0])
        wait_for(lambda: not processes_in(folder), 20)  # the warm process ends a moment after the run
        assert len(tables(folder)) == 8
        assert tables(folder).items() <= tables(local).items()
        # Random weights mostly score zero, so equal tables alone would prove little.
        for name in ON_THE_CLUSTER[:2]:
            answers = [
                mmices("predictions", name, "--configfile", "my.yaml", cwd=one).stdout for one in (folder, local)
            ]
            assert len(answers[0].splitlines()) >= 32
            assert answers[0].splitlines() == answers[1].splitlines()

        before = stored_predictions(folder)
        (folder / "results/tables/table21.csv").unlink()
        snakemake(folder, "--profile", "slurm", "table21")
        assert len(jobs("%i")) == len(submitted)
        assert stored_predictions(folder) == before
        assert len(tables(folder)) == 8
        assert tables(folder).items() <= tables(local).items()


def test_forcing_a_table_downloads_nothing_and_costs_no_prediction(local, mirror):
    before = stored_predictions(local), tables(local), len(mirror.requests)
    started = time.time()
    snakemake(local, "table24", "-F")
    assert max(log.stat().st_mtime for log in (local / "logs/download_archive").iterdir()) > started
    assert (stored_predictions(local), tables(local), len(mirror.requests)) == before
