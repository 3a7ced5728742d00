"""Turning a hub id, an open_clip name or a local path into files on disk, and naming those by content."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from mmices.errors import InputError
from mmices.files import digest, file_sha256, files_under, read_record, stamp, write_record
from mmices.results import PINNED_WEIGHTS

Kind = Literal["folder", "checkpoint", "clip"]

_VECTORS = ".parquet"
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
_LARGE_SUFFIXES = (".safetensors", ".pt", ".bin")  # in the order in which they are preferred


class Weights(BaseModel, frozen=True):
    location: str
    path: Path
    digest: str = ""

    @property
    def holds_vectors(self) -> bool:
        """Whether it is a user's own features, in place of an encoder."""
        return self.path.suffix.lower() == _VECTORS

    @property
    def is_of_transformers(self) -> bool:
        """Of an image encoder, which is otherwise open_clip's."""
        return (self.path / "config.json").exists() and not (self.path / "open_clip_config.json").exists()


def is_local(location: str) -> bool:
    """Whether a location is a path. `owner/name` and `owner/name@revision` are ids unless they exist on disk."""
    looks_like_id = re.fullmatch(r"\w[\w.-]*/[\w.-]+(@\S+)?", location)
    return (
        not looks_like_id
        or Path(location).exists()
        or location.endswith((".pt", ".pth", ".bin", ".safetensors", _VECTORS))
    )


def weight_files(path: Path) -> list[Path]:
    """The files under `path` that can affect a result."""
    return [file for file in files_under([path]) if file.suffix != ".md"]


def resolve(location: str, kind: Kind) -> Weights:
    """Find the files, downloading them into the Hugging Face cache if need be."""
    if is_local(location):
        path = Path(location)
        if kind == "checkpoint" and path.is_dir():
            path /= "checkpoint.pt"
        is_file = kind == "checkpoint" or path.suffix.lower() == _VECTORS
        if not (path.is_file() if is_file else path.is_dir()):
            raise InputError(f"{path}: no such {'file' if is_file else 'folder'}")
        return Weights(location=location, path=path)
    with _asking_the_hub(location):
        return Weights(
            location=location, path=_clip(location) if _is_open_clips(location, kind) else _from_hub(location, kind)
        )


@contextmanager
def _asking_the_hub(location: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the hub client's errors, and its HTTP library's, share no base class
        reason = next((line for line in str(error).splitlines() if line), type(error).__name__)
        raise InputError(
            f"'{location}' is not a local path and could not be downloaded from the Hugging Face hub: {reason} "
            "Check the name, log in with `hf auth login` if it is gated, or give the path of a local copy."
        ) from None


def hub_cache() -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE)


def _repository(location: str, kind: Kind) -> tuple[str, str | None]:
    """With the revision. An open_clip name's is empty if its weights are not on the hub."""
    if _is_open_clips(location, kind):
        return "/".join(_published_clip(location).get("hf_hub", "").split("/")[:2]), None
    repository, _, revision = location.partition("@")
    return repository, revision or None


def is_cached(location: str, kind: Kind) -> bool:
    """Whether the hub's cache has large files of it. Looking up an open_clip name imports torch."""
    snapshots = hub_cache() / f"models--{_repository(location, kind)[0].replace('/', '--')}" / "snapshots"
    return any(file.suffix in _LARGE_SUFFIXES and file.exists() for file in snapshots.glob("*/*"))


def ask_hub(location: str, kind: Kind) -> int:
    """About how many bytes a download would bring. Fails if the hub does not give the weights to this user."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, model_info

    repository, revision = _repository(location, kind)
    if not repository or is_cached(location, kind):
        return 0
    with _asking_the_hub(location):
        files = model_info(repository, revision=revision, files_metadata=True, timeout=15).siblings or []
        sizes = {file.rfilename: file.size or 0 for file in files if not re.search("/|consolidated", file.rfilename)}
        in_each_format = ([name for name in sizes if name.endswith(suffix)] for suffix in _LARGE_SUFFIXES)
        names = next(filter(None, in_each_format), None)
        if names is None:
            raise ValueError("it holds no weights.")
        get_hf_file_metadata(hf_hub_url(repository, names[0], revision=revision), timeout=15)  # is it gated?
        return sum(sizes[name] for name in names)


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
    parts = read_weights(pin).path.parts if pin.exists() else ()
    if "snapshots" in parts[-3:] and not _is_open_clips(location, kind):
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
    blob = file.readlink() if file.is_symlink() else file  # which may be a link in turn, to a store for all models
    return blob.name if blob.parent.name == "blobs" else file_sha256(file)


def read_weights(record: Path) -> Weights:
    return read_record(record, Weights)


def _from_hub(location: str, kind: Kind) -> Path:
    from huggingface_hub import hf_hub_download, snapshot_download

    repository, revision = _repository(location, kind)
    if kind == "checkpoint":
        return Path(hf_hub_download(repository, "checkpoint.pt", revision=revision))

    def snapshot(weights: str) -> Path:
        patterns = [*_SMALL_FILES, weights]
        skipped = ["onnx/*", "openvino/*", "*consolidated*"]
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns, ignore_patterns=skipped))

    folder = snapshot("*.safetensors")
    return folder if any(folder.glob("*.safetensors")) else snapshot("*pytorch_model*.bin")


def _is_open_clips(location: str, kind: Kind) -> bool:
    """An image encoder's name is ARCHITECTURE/TAG, or else an id on the hub."""
    if kind != "clip":
        return False
    import open_clip

    return location.partition("/")[0] in open_clip.list_models()


def _published_clip(location: str) -> dict[str, Any]:
    import open_clip

    if published := open_clip.get_pretrained_cfg(*location.split("/", 1)):
        return published
    raise InputError(f"'{location}' is neither a folder nor ARCHITECTURE/TAG from open_clip.list_pretrained()")


def _clip(location: str) -> Path:
    import open_clip

    return Path(open_clip.download_pretrained(_published_clip(location)))
