"""An open_clip image tower, for retrieval and for OpenFlamingo alike."""

import logging
import pickle
from collections.abc import Callable
from typing import Any

from PIL import Image
from torch import Tensor

from mmices.download.weights import Weights
from mmices.errors import InputError
from mmices.files import read_json


def clip_settings(weights: Weights) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's and the preprocessing's settings."""
    if weights.path.is_dir():
        # open_clip would only warn, and go on with random weights.
        if not any(file.suffix in (".safetensors", ".bin", ".pth") for file in weights.path.glob("*model*")):
            raise InputError(f"{weights.path} holds no weights; expected open_clip_model.safetensors")
        stored = read_json(weights.path / "open_clip_config.json")
        return stored["model_cfg"], stored.get("preprocess_cfg", {})
    import open_clip

    architecture, tag = weights.location.split("/", 1)
    model = open_clip.get_model_config(architecture)
    published = open_clip.get_pretrained_cfg(architecture, tag)
    # OpenAI's weights need QuickGELU even under an architecture name that does not say so.
    return model | {"quick_gelu": bool(model.get("quick_gelu") or published.get("quick_gelu"))}, published


def clip_name(weights: Weights) -> str:
    return f"local-dir:{weights.path}" if weights.path.is_dir() else weights.location.split("/")[0]


def load_clip(weights: Weights) -> tuple[Any, Callable[[Image.Image], Tensor]]:
    """The image tower in float32 on the CPU, and its preprocessing."""
    clip, preprocess = load_whole_clip(weights)
    return clip.visual, preprocess


def load_whole_clip(weights: Weights) -> tuple[Any, Callable[[Image.Image], Tensor]]:
    import open_clip
    from transformers.initialization import no_init_weights

    model, preprocessing = clip_settings(weights)
    options = {}
    if not weights.path.is_dir():
        options = {f"image_{key}": preprocessing.get(key) for key in ("mean", "std", "interpolation", "resize_mode")}
        options |= {"pretrained": str(weights.path), "force_quick_gelu": model["quick_gelu"]}
    logging.getLogger("open_clip").setLevel(logging.ERROR)
    try:
        with no_init_weights():  # all are loaded, and drawing them first would take a second
            clip, _, preprocess = open_clip.create_model_and_transforms(
                clip_name(weights), weights_only=True, **options
            )
    except (RuntimeError, pickle.UnpicklingError) as error:
        raise InputError(f"{weights.path}: {error}") from None
    return clip, preprocess
