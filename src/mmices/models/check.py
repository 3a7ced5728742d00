"""Checking a model's weights before any GPU time is spent."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from mmices.download.weights import read_weights
from mmices.errors import InputError
from mmices.models.family import family_of
from mmices.models.model import Model
from mmices.options.models import ModelOptions


def check_model(model: str, options: ModelOptions, weights: Sequence[Path], checked: Path) -> None:
    """`weights` are in the order of the family's. `checked` is then all that a job needs to load the model."""
    roles = family_of(options).weights
    found = Model(model, options, dict(zip(roles, map(read_weights, weights), strict=True)))
    try:
        if found.family.prompter:
            assert found.prompter  # which checks the options that shape prompts
        if found.family.network:
            found.network.check()
        if found.family.check:
            resolve_name(found.family.check)(found)
        found.announce_fallback()
    except InputError as error:
        raise InputError(f"model '{model}': {error}") from None
    found.save(checked)
