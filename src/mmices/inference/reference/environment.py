"""The environment in which open_flamingo runs: the libraries of its day, laid over this one's torch."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mmices.errors import InputError
from mmices.files import CACHE, bundled, digest

REQUIREMENTS = bundled("envs/open_flamingo.txt")


def environment_folder() -> Path:
    shared = os.environ.get("MMICES_ENVS")
    name = digest(REQUIREMENTS.read_text(), sys.implementation.cache_tag)[:12]
    return (Path(shared) if shared else CACHE / "envs") / f"open_flamingo-{name}"


def build_environment() -> None:
    folder = environment_folder()
    if folder.exists():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    print(f"Installing open_flamingo and the libraries of its day into {folder}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        target = Path(scratch, "packages")
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--target", str(target), "-r", str(REQUIREMENTS)]
        done = subprocess.run([sys.executable, "-m", "pip", "install", *options], capture_output=True, text=True)
        if done.returncode:
            hint = " Its tokenizers library exists for Python 3.11 only." if sys.version_info >= (3, 12) else ""
            raise InputError(f"could not install the reference engine.{hint}\n{done.stderr.strip()[-1000:]}")
        if not folder.exists():
            shutil.move(target, folder)
