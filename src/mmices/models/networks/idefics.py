"""IDEFICS: transformers' modules, on the cross-attention that it shares with OpenFlamingo."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers import AutoImageProcessor

from mmices.engine.decoder import Decoder, rotary
from mmices.engine.fusion import CrossAttention
from mmices.hardware import ready
from mmices.models.networks.network import ImageEncoder
from mmices.models.networks.pretrained import llama_decoder, load_pretrained

if TYPE_CHECKING:
    from mmices.models.model import Model


def image_processor(folder: Path) -> Any:
    """With Pillow, as in 2023: the default backend differs by a grey level, and the logits by 0.03."""
    return AutoImageProcessor.from_pretrained(folder, backend="pil")


class _CrossBlock:
    def __init__(self, layer: Any) -> None:
        self._layer = layer
        self._attention = layer.cross_attn

    def _heads(self, x: Tensor, norm: str | None = None) -> Tensor:
        x = x.unflatten(-1, (self._attention.num_heads, -1))
        return getattr(self._attention, norm)(x) if norm and self._attention.qk_layer_norms else x

    def query(self, x: Tensor) -> Tensor:
        return self._heads(self._attention.q_proj(self._layer.input_layernorm(x)), "q_layer_norm")

    def keys_values(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        keys = self._heads(self._attention.k_proj(latents), "k_layer_norm")
        values = self._heads(self._attention.v_proj(latents))
        return keys, values

    def output(self, mixed: Tensor) -> Tensor:
        return self._attention.o_proj(mixed).mul_(self._layer.alpha_cross_attn.tanh().flatten())

    def mlp(self, x: Tensor) -> Tensor:
        return self._layer.mlp(self._layer.post_attention_layernorm(x)).mul_(self._layer.alpha_dense.tanh().flatten())


class IdeficsNetwork:
    def __init__(self, model: "Model") -> None:
        self._model = model

    def check(self) -> None:
        load_pretrained(self._model, None)

    def image_encoder(self, dtype: torch.dtype, device: torch.device) -> ImageEncoder:
        model = load_pretrained(self._model, None).model
        processor = image_processor(self._model.weights["path"].path)
        tower = ready(model.vision_model.to(dtype), device)
        resampler = (
            ready(model.perceiver_resampler.to(dtype), device) if model.config.use_resampler else torch.nn.Identity()
        )

        def encode(pixels: list[Tensor]) -> list[Tensor]:
            return list(resampler(tower(pixel_values=torch.cat(pixels).to(device, dtype)).last_hidden_state).cpu())

        return ImageEncoder(lambda image: processor([image], return_tensors="pt"), encode)

    def decoder(self, dtype: torch.dtype, device: torch.device) -> Decoder:
        whole = load_pretrained(self._model, dtype)
        model = whole.model
        config = whole.config
        layers = model.gated_cross_attn_layers
        cross = {number * config.cross_layer_interval: _CrossBlock(layer) for number, layer in enumerate(layers)}
        rotation = rotary(config.hidden_size // config.num_attention_heads, 10_000, dtype)
        return llama_decoder(model, whole.lm_head, CrossAttention(cross), rotation, device, [layers])
