"""Calling a transformers model on part of a prompt, with image features that were computed earlier."""

import inspect
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmices.engine.sequence import Ints, Tokens
from mmices.hardware import free_memory
from mmices.models.networks.image_features import features_of

_TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")


class OwnForward:
    features: Callable[[str], Tensor]  # by an image's key; set before each use

    def __init__(self, network: Any, example: Any) -> None:
        """`example` is the processor's output for some prompt with images, which shows what the model takes."""
        self._network = network
        self._device = example["input_ids"].device
        self._image_output = features_of(network.model, example, network.dtype, self._device)
        # By the input's name, the tokens that it marks as an image's.
        self._marked = {
            name: example["input_ids"][example[name] == 1].unique() for name in _TOKEN_TYPES if name in example
        }
        self._cache = "cache" if "cache" in inspect.signature(network.forward).parameters else "past_key_values"

    def budget(self) -> int:
        """The tokens that a batch's cache may hold. It is copied as it grows."""
        text = self._network.config.get_text_config()
        head_width = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
        key_heads = getattr(text, "num_key_value_heads", None) or text.num_attention_heads
        values = 4 * text.num_hidden_layers * key_heads * head_width + 24 * text.hidden_size
        fitting = int(0.5 * free_memory(self._device)) // (values * self._network.dtype.itemsize)
        return min(fitting, 1 << 13 if self._device.type == "cpu" else 1 << 18)

    def _tensor(self, array: Any) -> Tensor:
        return torch.from_numpy(np.array(array, np.int64)).to(self._device)

    def _image_inputs(self, prompts: Sequence[Tokens], start: int, stop: int) -> dict[str, Any]:
        """In the form in which the model's own image side gives them."""
        shown = [
            self.features(prompt.image_keys[image]).to(self._device)
            for prompt in prompts
            for image in np.unique(prompt.images[start:stop])
            if image >= 0
        ]
        if not shown:
            return {}
        like = self._image_output
        depths = getattr(like, "deepstack_features", None) or ()
        levels = [
            torch.cat(parts) if isinstance(own, Tensor) else list(parts)
            for own, *parts in zip(
                [like.pooler_output, *depths], *(one.chunk(1 + len(depths), 1) for one in shown), strict=True
            )
        ]
        output = type(like)(pooler_output=levels[0], **({"deepstack_features": levels[1:]} if depths else {}))
        return {"mm_encoder_outputs": {"image": output}}

    def read(self, prompts: Sequence[Tokens], start: int, stop: int, state: Any) -> tuple[Tensor, Any]:
        axes = max(len(prompt.positions) for prompt in prompts)
        positions = np.stack(
            [np.broadcast_to(one.positions[:, start:stop], (axes, stop - start)) for one in prompts], 1
        )
        ids = self._tensor([prompt.ids[:stop] for prompt in prompts])
        output = self._network(
            input_ids=ids[:, start:],
            position_ids=self._tensor(positions if axes > 1 else positions[0]),
            attention_mask=torch.ones_like(ids),  # without one, positions that repeat pass for packed sequences
            use_cache=True,
            logits_to_keep=1,
            **{name: torch.isin(ids, marked).long() for name, marked in self._marked.items()},
            **self._image_inputs(prompts, start, stop),
            **{self._cache: state},
        )
        return output.logits[:, -1], getattr(output, self._cache)

    def step(self, ids: Ints, positions: Ints, state: Any) -> Tensor:
        inputs = {"input_ids": self._tensor(ids), "position_ids": self._tensor(positions), self._cache: state}
        return self._network(**inputs, use_cache=True).logits

    def rows_of(self, state: Any, rows: Ints, copy: bool) -> Any:
        state = deepcopy(state) if copy else state
        state.reorder_cache(self._tensor(rows))
        return state
