"""Reading tensors from published weight files, one at a time and without running any code."""

import pickle
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from mmices.errors import InputError, listing
from mmices.files import read_json

_REMAP_BYTES = 256 << 20


class Stored(NamedTuple):
    file: Path
    name: str
    shape: tuple[int, ...]


def _map(file: Path) -> dict[str, Tensor]:
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        content = torch.load(file, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
    except pickle.UnpicklingError:
        raise InputError(
            f"{file} is damaged, or holds more than tensors and could run code if it were loaded"
        ) from None
    except (OSError, RuntimeError, EOFError, KeyError, IndexError, SafetensorError) as error:
        raise InputError(
            f"{file} cannot be read as weights: {str(error).splitlines()[:1] or 'it ends early'}"
        ) from None
    tensors = content.get("model_state_dict", content) if isinstance(content, dict) else None
    if not isinstance(tensors, dict) or not all(isinstance(value, Tensor) for value in tensors.values()):
        raise InputError(f"{file} is not a dictionary of tensors")
    return tensors


def catalogue(files: Iterable[Path]) -> dict[str, Stored]:
    return {name: Stored(file, name, tuple(tensor.shape)) for file in files for name, tensor in _map(file).items()}


def weight_shards(folder: Path) -> list[Path]:
    """The weight files of a transformers folder."""
    for name in ("model.safetensors", "pytorch_model.bin"):
        if (folder / name).exists():
            return [folder / name]
        if (index := folder / f"{name}.index.json").exists():
            return [folder / shard for shard in sorted(set(read_json(index)["weight_map"].values()))]
    raise InputError(f"{folder} has neither model.safetensors nor pytorch_model.bin")


def stored_dtype(folder: Path) -> torch.dtype:
    """Of the files themselves, which a config may misstate."""
    return max(_map(weight_shards(folder)[0]).values(), key=Tensor.numel).dtype


def read_tensors(
    wanted: Mapping[str, Stored], dtype: torch.dtype, device: torch.device
) -> Iterator[tuple[str, Tensor]]:
    """Copies of the tensors. Files are mapped afresh now and then, so that the pages read do not pile up in memory."""
    file = None
    mapped = {}
    read = 0
    for key, stored in sorted(wanted.items(), key=lambda entry: entry[1].file):
        if stored.file != file or read > _REMAP_BYTES:
            file = stored.file
            mapped = _map(stored.file)
            read = 0
        read += mapped[stored.name].nbytes if file.suffix == ".safetensors" or zipfile.is_zipfile(file) else 0
        yield key, mapped[stored.name].to(device, dtype, copy=True)


def require_match(
    source: object,
    missing: Iterable[str],
    extra: Iterable[str],
    misshapen: Iterable[tuple[str, object, object]],
    hint: str,
    ignored: Sequence[str],
) -> None:
    """`misshapen` holds each name with the shape found and the shape expected. `ignored` has patterns of extra ones."""
    extra = [name for name in extra if not any(fnmatchcase(name, pattern) for pattern in ignored)]
    problems = [f"{name} has shape {found}, expected {expected}" for name, found, expected in sorted(misshapen)]
    problems += [f"{name} is missing" for name in sorted(missing)]
    remedy = "" if problems else "\nIf the model does not use them, list them under its `ignore_tensors`."
    problems += [f"{name} is not expected" for name in sorted(extra)]
    if problems:
        raise InputError(f"{source} does not fit{hint}:{listing(problems, 8)}{remedy}")
