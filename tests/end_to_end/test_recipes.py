"""The recipes in docs/extending.md, as they are written there."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.goldens import GOLDENS
from tests.needs import ROOT
from tests.project import table

pytestmark = pytest.mark.slow


def follow(heading):
    """Write each block that the text introduces by a file name, and run each shell block."""
    section = re.search(rf"(?s)## {heading}\n(.*?)(?=\n## |\Z)", (ROOT / "docs/extending.md").read_text())[1]
    printed = ""
    for name, language, block in re.findall(r"(?s)(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", section):
        if language == "sh":
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            done = subprocess.run(
                ["bash", "-e", "-c", block], capture_output=True, text=True, env=os.environ | {"PATH": path}
            )
            assert done.returncode == 0, done.stderr[-4000:]
            printed += done.stdout
        elif name:
            Path(name).write_text(block)
    return printed


@pytest.fixture(scope="module")
def working_folder(tmp_path_factory):
    """One for all recipes, as a reader would have. The photographs are the only thing that the reader brings."""
    folder = tmp_path_factory.mktemp("recipes")
    (folder / "photos").mkdir()
    for number, name in enumerate(["robin", "jay", "crow", "gull", "finch"]):
        shutil.copy(GOLDENS / "images" / f"0{number}.png", folder / "photos" / f"{name}.jpg")
    return folder


@pytest.fixture(autouse=True)
def _there(_own_folder, working_folder, monkeypatch):
    monkeypatch.chdir(working_folder)


def test_dataset():
    assert '"query_id": "5"' in follow("Your own dataset")
    assert [row["method"] for row in table("first-try")] == ["random", "rices", "mmices"]


def test_model():
    follow("Your own model")
    assert [(row["model"], row["queries"]) for row in table("new-model")] == [("mine", "2")]


def test_selector():
    follow("Your own selector")
    assert [row["method"] for row in table("new-selector")] == ["rices", "varied"]


def test_setting_and_metric():
    follow("Your own setting and metric")
    assert {(row["setting"], row["metric"]) for row in table("new-setting")} > {("mirrored", "own.py:same_start")}


def test_python_api():
    lines = follow("The Python API").splitlines()
    assert len(lines) == 2
    assert lines[0].endswith("What colour is its breast?")
