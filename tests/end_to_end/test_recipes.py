"""The recipes in docs/extending.md, as they are written there."""

import os
import re
import shutil
import subprocess
import sys
from ast import literal_eval
from pathlib import Path

import pytest
from PIL import Image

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
    for name in ("Snakefile", "workflow", "profiles"):
        (folder / name).symlink_to(ROOT / name)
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


def python_block(page, capsys):
    exec(re.search(r"(?s)```python\n(.*?)```", (ROOT / page).read_text())[1], names := {})
    return names, capsys.readouterr().out


def test_the_librarys_page(capsys):
    names, printed = python_block("docs/library.md", capsys)
    assert len(names["selector"]) == 3
    assert "What colour is its breast?" in printed.splitlines()[0]
    assert list(literal_eval(printed.splitlines()[1])) == ["grey", "green"]


def test_the_readmes_five_lines(capsys):
    for colour, shades in {"red": ("red", "crimson"), "blue": ("blue", "navy")}.items():
        Path("labelled", colour).mkdir(parents=True)
        for shade in shades:
            Image.new("RGB", (64, 64), shade).save(f"labelled/{colour}/{shade}.png")
    Image.new("RGB", (80, 60), "royalblue").save("new.jpg")
    names, printed = python_block("README.md", capsys)
    assert [turn["content"] for turn in names["messages"][1::2]] == ["red", "red", "blue", "blue"]
    assert printed.strip(".\n").lower() == "blue"
