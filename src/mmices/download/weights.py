"""Turning a hub id, an open_clip name or a local path into files on disk, and naming those by content."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from mmices.errors import InputError
from mmices.files import digest, file_sha256, files_under, write_text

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


def download_weights(location: str, kind: Kind, output: Path) -> None:
    """Resolve a location and record where its files are, for jobs on hosts without a network."""
    pinned = location
    if kind != "clip" and output.exists() and "snapshots" in (parts := read_weights(output).path.parts)[-3:]:
        # The hub's cache was cleared. Finished results are of the revision that it held, and new ones must be too.
        pinned = f"{location.partition('@')[0]}@{parts[-2 if kind == 'checkpoint' else -1]}"
    found = resolve(pinned, kind)
    # In the hub's cache a file is a link to a blob that is named by its checksum.
    contents = [
        (
            file.relative_to(found.path),
            real.name if (real := file.resolve()).parent.name == "blobs" else file_sha256(file),
        )
        for file in weight_files(found.path)
    ]
    architecture = location if kind == "clip" and found.path.is_file() else None
    write_text(output, found.model_copy(update={"digest": digest(architecture, contents)}).model_dump_json())


def read_weights(record: Path) -> Weights:
    return Weights.model_validate_json(record.read_bytes())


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
