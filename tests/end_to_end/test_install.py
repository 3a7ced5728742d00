"""The wheel, installed outside the checkout and run from a folder with a space in its name."""

import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.cluster import QUICK_POLLING, jobs, slurm
from tests.needs import ROOT
from tests.project import table

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-5000:]
    return done


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment with the wheel. It borrows this one's libraries, which spares installing torch again."""
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    venv.create(folder / "env", symlinks=True)
    python = folder / "env/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *folder.glob("*.whl"))
    [packages] = (folder / "env").glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    assert run(python, "-c", "import mmices; print(mmices.__file__)", cwd=folder).stdout.startswith(str(packages))
    before = set(packages.rglob("*"))
    yield folder / "env/bin/mmices"
    assert {file for file in set(packages.rglob("*")) - before if "__pycache__" not in file.parts} == set()


def test_the_quickstart_with_real_weights(installed, monkeypatch):
    Path("my work").mkdir()
    monkeypatch.chdir("my work")
    done = run(installed, "run", "quickstart")
    assert "| SmolVLM-256M" in done.stdout
    assert "mmices ui" in done.stderr
    assert "steps" in done.stderr and "Building DAG" not in done.stderr
    scores = {(row["model"], row["setting"], row["shots"]): float(row["mean"]) for row in table("quickstart")}
    assert scores["smolvlm-256m", "standard", "8"] > scores["smolvlm-256m", "standard", "0"] + 10
    assert Path("results/figures/quickstart.png").exists()
    assert "Nothing to be done" in run(installed, "run", "quickstart").stderr


def test_the_slurm_profile(installed, project, monkeypatch):
    monkeypatch.setenv("MMICES_DEVICE", "cpu")
    project.save()
    with slurm():
        run(installed, "run", "try", "--profile", "slurm", "--configfile", "my.yaml", *QUICK_POLLING)
        assert jobs("%T") == ["COMPLETED"] * 2
    assert len(table()) == 1
