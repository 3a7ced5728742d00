"""What some tests need from outside the repository. Without it they skip, except in CI, where they fail."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def outside_data(name):
    """Photographs and annotations that belong to others, and so are not in the repository."""
    folder = Path(os.environ.get("MMICES_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    require(folder.is_dir(), f"needs the '{name}' test data; set MMICES_TEST_DATA to the folder that holds it")
    return folder


def program(name):
    require(shutil.which(name), f"needs the program {name}")
    return shutil.which(name)


def nltk_data():
    import nltk

    found = any(
        Path(folder, "corpora", name).exists() for folder in nltk.data.path for name in ("wordnet", "wordnet.zip")
    )
    require(found, "needs NLTK's data; set NLTK_DATA")
