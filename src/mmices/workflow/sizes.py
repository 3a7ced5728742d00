"""How large a model's weights and image features are, as far as that can be known without loading it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmices.backends.backend import Backend, backend_for
from mmices.download.weights import Kind, Weights, is_local, pinned_weights, resolve, weight_files
from mmices.errors import InputError
from mmices.models.family import family_of
from mmices.models.model import Model
from mmices.workflow.paths import Paths

UNKNOWN_BILLIONS = 8.0


def on_disk(paths: Paths, location: str, kind: Kind) -> Weights | None:
    """None for weights that are still to be downloaded."""
    with suppress(InputError):  # a job reports it
        return resolve(location, kind) if is_local(location) else pinned_weights(paths.pin(location, kind))
    return None


def stored_bytes(paths: Paths, location: str, kind: Kind) -> int | None:
    """Of the files, or else as the config lists them."""
    if weights := on_disk(paths, location, kind):
        return sum(file.stat().st_size for file in weight_files(weights.path))
    megabytes = paths.config.downloads.weights.get(location.partition("@")[0])
    return megabytes and megabytes * 10**6


def _model_bytes(paths: Paths, model: str) -> int | None:
    sizes = [stored_bytes(paths, *location) for location in paths.locations(model)]
    return None if None in sizes else sum(filter(None, sizes))


def billions(paths: Paths, model: str) -> float:
    """Of parameters: as the config says, else as many as the files hold in 16 bits."""
    if given := getattr(paths.config.models[model], "billions", None):
        return given
    stored = _model_bytes(paths, model)
    return UNKNOWN_BILLIONS if stored is None else stored / 2e9


def weight_bytes(paths: Paths, model: str) -> int:
    """As stored or as loaded, whichever is more."""
    per_parameter = 4 if getattr(paths.config.models[model], "dtype", "") == "float32" else 2
    return max(_model_bytes(paths, model) or 0, int(billions(paths, model) * 1e9 * per_parameter))


def running_backend(paths: Paths, model: str) -> Backend:
    """Once the weights are there, they may show that the fast engine cannot run them."""
    options = paths.config.models[model]
    family = family_of(options)
    if family.obstacle:
        found = {role: on_disk(paths, *location) for role, location in family.locations(options).items()}
        weights = {role: one for role, one in found.items() if one}
        if weights.keys() == found.keys():
            with suppress(InputError):
                return backend_for(options, Model(model, options, weights).engine)
    return backend_for(options)


def settings_of(paths: Paths, location: str, kind: Kind, name: str) -> dict[str, Any]:
    """A JSON file beside the weights; empty if there is none. Of a hub id, only that small file is fetched."""
    with suppress(Exception):  # the hub client's errors share no base class, and a forecast does without
        if weights := on_disk(paths, location, kind):
            return json.loads((weights.path / name).read_bytes())
        if kind == "folder" and stored_bytes(paths, location, kind) is None:
            from huggingface_hub import hf_hub_download

            repository, _, revision = location.partition("@")
            return json.loads(Path(hf_hub_download(repository, name, revision=revision or None)).read_bytes())
    return {}
