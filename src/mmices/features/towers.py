"""An image encoder for retrieval, from open_clip or from transformers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from mmices.download.weights import Weights
from mmices.errors import InputError
from mmices.features.clip import clip_name, load_whole_clip
from mmices.hardware import best_device, ready


class Towers(NamedTuple):
    preprocess: Callable[[Image.Image], Tensor]
    images: Callable[[Tensor], Tensor]  # [images, 3, height, width] to [images, width]
    texts: Callable[[list[str]], Tensor]  # into the same space


def load_towers(weights: Weights) -> Towers:
    return _of_transformers(weights) if weights.is_of_transformers else _of_open_clip(weights)


def _of_open_clip(weights: Weights) -> Towers:
    import open_clip

    clip, preprocess = load_whole_clip(weights)
    device = best_device()
    tower = ready(clip.visual, device)

    def texts(batch: list[str]) -> Tensor:
        return clip.to(device).eval().encode_text(open_clip.get_tokenizer(clip_name(weights))(batch).to(device))

    return Towers(preprocess, tower, texts)


def _of_transformers(weights: Weights) -> Towers:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options = {"trust_remote_code": False}
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(weights.path, **options)
        model, report = transformers.AutoModel.from_pretrained(
            weights.path, dtype=torch.float32, output_loading_info=True, use_kernels=False, **options
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{weights.location} is no image encoder: {str(error).splitlines()[0]}") from None
    # A classifier's checkpoint has no pooler, and transformers would give it a random one.
    lacks_pooler = any(name.startswith("pooler.") for name in report["missing_keys"])
    if missing := [name for name in report["missing_keys"] if not name.startswith("pooler.")]:
        raise InputError(f"{weights.location} lacks the tensor {min(missing)}")
    device = best_device()
    ready(model, device)

    def images(pixels: Tensor) -> Tensor:
        output = getattr(model, "get_image_features", model)(pixel_values=pixels)
        pooled = None if lacks_pooler else getattr(output, "pooler_output", None)
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)

    def texts(batch: list[str]) -> Tensor:
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(weights.path, **options)
        length = model.config.text_config.max_position_embeddings
        tokens = tokenizer(batch, padding="max_length", truncation=True, max_length=length, return_tensors="pt")
        return model.get_text_features(**tokens.to(device)).pooler_output

    return Towers(lambda image: processor(image, return_tensors="pt")["pixel_values"][0], images, texts)
