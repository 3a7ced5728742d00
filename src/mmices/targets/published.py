"""The numbers that Chen et al. print, and when ours may stand beside them."""

import csv
from functools import cache
from importlib.resources import files
from typing import Any

from mmices.cells import Cell
from mmices.config.loading import load_config
from mmices.config.schema import Config
from mmices.download.weights import is_local
from mmices.options.datasets import Published
from mmices.targets.paper import DATASETS, MODELS

KEY_COLUMNS = ("model", "dataset", "method", "setting", "k", "draft_shots", "shots")
_LOCATIONS = ("checkpoint", "language_model", "vision", "path")

_defaults = cache(load_config)


def key_of(label: Cell) -> tuple[str, ...]:
    values = label.model, label.view.dataset, label.method, label.setting, label.k, label.draft_shots, label.shots
    return tuple("" if value is None else str(value) for value in values)


@cache
def printed() -> dict[tuple[str, ...], dict[str, dict[str, str]]]:
    """Per cell, its row in each table that shows it. Some cells differ from table to table."""
    found: dict[tuple[str, ...], dict[str, dict[str, str]]] = {}
    for row in csv.DictReader(files("mmices.targets").joinpath("paper_results.csv").read_text().splitlines()):
        found.setdefault(tuple(row[column] for column in KEY_COLUMNS), {})[f"table{row['table']}"] = row
    return found


def follows_paper(config: Config, label: Cell) -> bool:
    """Whether the config leaves model, data and protocol as the paper has them. Local copies count."""
    defaults = _defaults()
    name = label.view.dataset
    if label.model not in MODELS or name not in DATASETS or label.view.subset or label.order or label.one_per_image:
        return False
    if label.own_image:
        return False
    ours, theirs = (
        one.models[label.model].model_dump(exclude={"engine", "dtype", "billions", "ignore_tensors"})
        for one in (config, defaults)
    )
    data, published = (
        one.datasets[name].model_dump(exclude={"path", "images", "karpathy", "size"}) for one in (config, defaults)
    )
    return (
        all(value == theirs.get(key) or (key in _LOCATIONS and is_local(value)) for key, value in ours.items())
        and data == published
        and config.methods[label.method] == defaults.methods.get(label.method)
        and label.image_encoder in (None, defaults.encoders.image)
        and label.text_encoder in (None, defaults.encoders.text)
    )


def is_full_size(facts: dict[str, Any]) -> bool:
    """Whether a finished cell's data and weights were as large as the paper's, and so not stand-ins."""
    dataset = _defaults().datasets[facts["cell"]["view"]["dataset"]]
    model = _defaults().models[facts["cell"]["model"]]
    assert isinstance(dataset, Published) and dataset.size
    return (
        facts["data"]["support"] == dataset.size.support
        and abs(facts["data"]["queries"] / dataset.size.queries - 1) < 0.02  # VQAv2's count is not confirmed
        and facts["run"]["weight_bytes"] > 1.5e9 * getattr(model, "billions", 0)
        and not facts["dropped"]
    )
