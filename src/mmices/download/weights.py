"""Turning a hub id, an open_clip name or a local path into files on disk, and naming those by content."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from mmices.errors import InputError
from mmices.files import digest, file_sha256, files_under, read_record, stamp, write_record
from mmices.results import PINNED_WEIGHTS

Kind = Literal["folder", "checkpoint", "clip"]

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]


class Weights(BaseModel, frozen=True):
    location: str
    path: Path
    digest: str = ""


def is_local(location: str) -> bool:
    """Whether a location is a path. `owner/name` and `owner/name@revision` are ids unless they exist on disk."""
    looks_like_id = re.fullmatch(r"\w[\w.-]*/[\w.-]+(@\S+)?", location)
    return not looks_like_id or Path(location).exists() or location.endswith((".pt", ".pth", ".bin", ".safetensors"))


def weight_files(path: Path) -> list[Path]:
    """The files under `path` that can affect a result."""
    return [file for file in files_under([path]) if file.suffix != ".md"]


def resolve(location: str, kind: Kind) -> Weights:
    """Find the files, downloading them into the Hugging Face cache if need be."""
    if is_local(location):
        path = Path(location)
        if kind == "checkpoint" and path.is_dir():
            path /= "checkpoint.pt"
        if not (path.is_file() if kind == "checkpoint" else path.is_dir()):
            raise InputError(f"{path}: no such {'file' if kind == 'checkpoint' else 'folder'}")
        return Weights(location=location, path=path)
    try:
        return Weights(location=location, path=_clip(location) if kind == "clip" else _from_hub(location, kind))
    except InputError:
        raise
    except Exception as error:  # the hub client's errors, and its HTTP library's, share no base class
        reason = next((line for line in str(error).splitlines() if line), type(error).__name__)
        raise InputError(
            f"'{location}' is not a local path and could not be downloaded from the Hugging Face hub: {reason} "
            "Check the name, log in with `hf auth login` if it is gated, or give the path of a local copy."
        ) from None


def pin_file(location: str, kind: Kind) -> Path:
    """Records which files a location stood for when this working folder first used it."""
    stamps = [(file, stamp(file)) for file in weight_files(Path(location))] if is_local(location) else None
    return PINNED_WEIGHTS / f"{digest(location, kind, stamps)}.json"


def pinned_weights(pin: Path) -> Weights | None:
    """None unless the files are on disk: the hub's cache may have been cleared."""
    if not pin.exists():
        return None
    weights = read_weights(pin)
    return weights if weights.path.exists() else None


def provide_weights(location: str, kind: Kind, pin: Path, weights: Path) -> None:
    """Record where a location's files are, for jobs on hosts without a network. Downloads only what is missing."""
    if pin != pin_file(location, kind):
        raise InputError(f"the files of {location} changed after this run was planned")
    write_record(weights, pinned_weights(pin) or _pin(location, kind, pin))


def _pin(location: str, kind: Kind, pin: Path) -> Weights:
    wanted = location
    if kind != "clip" and pin.exists() and "snapshots" in (parts := read_weights(pin).path.parts)[-3:]:
        # Finished results are of the revision that the hub's cache held, and new ones must be too.
        revision = parts[-2 if kind == "checkpoint" else -1]
        wanted = f"{location.partition('@')[0]}@{revision}"
    found = resolve(wanted, kind)
    contents = [(file.relative_to(found.path), _checksum(file)) for file in weight_files(found.path)]
    architecture = location if kind == "clip" and found.path.is_file() else None
    weights = found.model_copy(update={"digest": digest(architecture, contents)})
    write_record(pin, weights)
    return weights


def _checksum(file: Path) -> str:
    """In the hub's cache a file is a link to a blob that is named by its checksum."""
    real = file.resolve()
    return real.name if real.parent.name == "blobs" else file_sha256(file)


def read_weights(record: Path) -> Weights:
    return read_record(record, Weights)


def _from_hub(location: str, kind: Kind) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    repository, _, revision = location.partition("@")
    if kind == "checkpoint":
        return Path(hf_hub_download(repository, "checkpoint.pt", revision=revision or None))

    def snapshot(weights: str) -> Path:
        patterns = [*_SMALL_FILES, weights]
        skipped = ["onnx/*", "openvino/*", "*consolidated*"]
        return Path(
            snapshot_download(repository, revision=revision or None, allow_patterns=patterns, ignore_patterns=skipped)
        )

    folder = snapshot("*.safetensors")
    return folder if any(folder.glob("*.safetensors")) else snapshot("*pytorch_model*.bin")


def _clip(location: str) -> Path:
    import open_clip

    architecture, tag = location.split("/", 1)
    if published := open_clip.get_pretrained_cfg(architecture, tag):
        return Path(open_clip.download_pretrained(published))
    raise InputError(f"'{location}' is neither a folder nor ARCHITECTURE/TAG from open_clip.list_pretrained()")
