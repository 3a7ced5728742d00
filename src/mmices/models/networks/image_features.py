"""The image side of any model in transformers that puts features in place of tokens."""

import inspect
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from mmices.models.networks.network import ImageEncoder
from mmices.models.text.chat import ChatPrompter


class _Prepared(NamedTuple):
    inputs: dict[str, Tensor]
    features: int  # how many it will have


def features_of(model: Any, inputs: dict[str, Tensor], dtype: torch.dtype, device: torch.device) -> Any:
    """transformers' own output. `inputs` may hold more than the image side takes."""
    taken = inspect.signature(model.get_image_features).parameters
    given = {name: torch.as_tensor(value).to(device) for name, value in inputs.items() if name in taken}
    given = {name: value.to(dtype) if value.is_floating_point() else value for name, value in given.items()}
    return model.get_image_features(**given, return_dict=True)


def _rows(level: Any) -> Tensor:
    """[features, width], from a tensor of any rank or from a list of them."""
    return level.flatten(0, -2) if isinstance(level, Tensor) else torch.cat(list(map(_rows, level)))


def image_encoder(model: Any, prompter: ChatPrompter, dtype: torch.dtype, device: torch.device) -> ImageEncoder:
    """Features from several depths of the tower stand side by side (Qwen3-VL)."""
    layouts = prompter.layouts

    def preprocess(image: Image.Image) -> _Prepared:
        copies = 2 if layouts.tiles_only_alone else 1  # as it is among others
        output = prompter.processor.image_processor(
            [[image] * copies], return_tensors="pt", **layouts.processor_options
        )
        inputs = {name: torch.as_tensor(value) for name, value in output.items()}
        if copies > 1:
            inputs = {name: value[:1] for name, value in inputs.items()}
        return _Prepared(inputs, layouts.for_size(image.width, image.height).features)

    def encode(prepared: list[_Prepared]) -> list[Tensor]:
        if len({tuple(value.shape[1:] for value in one.inputs.values()) for one in prepared}) > 1:
            return [features for one in prepared for features in encode([one])]
        joined = {name: torch.cat([one.inputs[name] for one in prepared]) for name in prepared[0].inputs}
        output = features_of(model, joined, dtype, device)
        levels = [output.pooler_output, *(getattr(output, "deepstack_features", None) or ())]
        return list(torch.cat(list(map(_rows, levels)), dim=1).cpu().split([one.features for one in prepared]))

    return ImageEncoder(preprocess, encode)
