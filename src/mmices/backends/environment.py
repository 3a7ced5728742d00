"""An environment for a back end that needs older libraries: those, laid over this one's torch."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from mmices.errors import InputError
from mmices.files import CACHE, bundled, digest, write_text


def environment_folder(requirements: str) -> Path:
    """`requirements` is a file of the workflow, such as envs/open_flamingo.txt."""
    shared = os.environ.get("MMICES_ENVS")
    version = digest(bundled(requirements).read_text(), sys.implementation.cache_tag)[:12]
    return (Path(shared) if shared else CACHE / "envs") / f"{Path(requirements).stem}-{version}"


def provide_environment(requirements: str, listing: Path) -> None:
    build_environment(requirements)
    packages = sorted(environment_folder(requirements).glob("*.dist-info"))
    write_text(listing, "".join(f"{package.stem}\n" for package in packages))


def build_environment(requirements: str) -> None:
    folder = environment_folder(requirements)
    if folder.exists():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    print(f"Installing {requirements} into {folder}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        target = Path(scratch, "packages")
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--target", str(target)]
        command = [sys.executable, "-m", "pip", "install", *options, "-r", str(bundled(requirements))]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise InputError(f"could not install the reference engine.\n{done.stderr.strip()[-1000:]}")
        if not folder.exists():
            shutil.move(target, folder)
