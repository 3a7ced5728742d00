"""The chat models on the fast engine: image features take the place of tokens in a Llama-like decoder."""

from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from mmices.engine.decoder import Decoder
from mmices.engine.fusion import inline
from mmices.hardware import ready
from mmices.models.networks.image_features import image_encoder
from mmices.models.networks.network import ImageEncoder
from mmices.models.networks.pretrained import llama_decoder, load_pretrained

if TYPE_CHECKING:
    from mmices.models.model import Model
    from mmices.models.text.chat import ChatPrompter

_TEXT_MODELS = ("text_model", "language_model")


class DecoderOnlyNetwork:
    def __init__(self, model: "Model") -> None:
        self._model = model

    def check(self) -> None:
        load_pretrained(self._model, None)

    def image_encoder(self, dtype: torch.dtype, device: torch.device) -> ImageEncoder:
        model = load_pretrained(self._model, dtype).model
        for name in _TEXT_MODELS:
            if hasattr(model, name):
                delattr(model, name)
        return image_encoder(ready(model, device), cast("ChatPrompter", self._model.prompter), dtype, device)

    def decoder(self, dtype: torch.dtype, device: torch.device) -> Decoder:
        whole = load_pretrained(self._model, dtype)
        text = next(getattr(whole.model, name) for name in _TEXT_MODELS if hasattr(whole.model, name))
        has_three_axes = hasattr(whole.model, "get_rope_index")
        like = torch.empty(0, dtype=dtype, device=device)

        def rotation(positions: Tensor) -> tuple[Tensor, Tensor]:
            cos, sin = text.rotary_emb(like, positions.expand(3, -1)[:, None] if has_three_axes else positions)
            return cos[0], sin[0]

        return llama_decoder(text, whole.lm_head, inline, rotation, device, [text.rotary_emb])
