"""Idefics3, SmolVLM, LLaVA and Qwen3-VL: image features take the place of tokens in a Llama-like decoder."""

from typing import TYPE_CHECKING, cast

import torch
from PIL import Image
from torch import Tensor

from mmices.engine.decoder import Decoder
from mmices.engine.fusion import inline
from mmices.hardware import ready
from mmices.models.networks.network import ImageEncoder
from mmices.models.networks.pretrained import llama_decoder, load_pretrained

if TYPE_CHECKING:
    from mmices.models.model import Model
    from mmices.models.text.chat import ChatPrompter

_TEXT_MODELS = ("text_model", "language_model")


class DecoderOnlyNetwork:
    def __init__(self, model: "Model") -> None:
        self._model = model
        self._processor = cast("ChatPrompter", model.prompter).processor

    def check(self) -> None:
        load_pretrained(self._model, None)

    def image_encoder(self, dtype: torch.dtype, device: torch.device) -> ImageEncoder:
        model = load_pretrained(self._model, dtype).model
        for name in _TEXT_MODELS:
            if hasattr(model, name):
                delattr(model, name)
        ready(model, device)
        tiled = model.config.model_type in ("idefics3", "smolvlm")

        def preprocess(image: Image.Image) -> dict[str, Tensor]:
            output = self._processor.image_processor([image], return_tensors="pt")
            names = [name for name in ("pixel_values", "pixel_attention_mask", "image_grid_thw") if name in output]
            # Each tile becomes a sample of its own, so that images with different numbers of them can be joined.
            return {name: output[name].transpose(0, 1) if tiled else output[name] for name in names}

        def encode(inputs: list[dict[str, Tensor]]) -> list[Tensor]:
            joined = {name: torch.cat([one[name] for one in inputs]).to(device) for name in inputs[0]}
            output = model.get_image_features(
                **joined | {"pixel_values": joined["pixel_values"].to(dtype)}, return_dict=True
            )
            levels = [output.pooler_output, *getattr(output, "deepstack_features", [])]
            parts = iter([torch.cat(part, dim=-1).cpu() for part in zip(*levels, strict=True)])
            return [torch.cat([next(parts) for _ in one.get("image_grid_thw", one["pixel_values"])]) for one in inputs]

        return ImageEncoder(preprocess, encode)

    def decoder(self, dtype: torch.dtype, device: torch.device) -> Decoder:
        whole = load_pretrained(self._model, dtype)
        text = next(getattr(whole.model, name) for name in _TEXT_MODELS if hasattr(whole.model, name))
        like = torch.empty(0, dtype=dtype, device=device)

        def rotation(positions: Tensor) -> tuple[Tensor, Tensor]:
            cos, sin = text.rotary_emb(like, positions if len(positions) == 1 else positions[:, None])
            return cos[0], sin[0]

        return llama_decoder(text, whole.lm_head, inline, rotation, device, [text.rotary_emb])
