"""The device memory of 256 shots on a 7B chat model, counted on tensors that have shapes and no values."""

import weakref
from argparse import Namespace
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import MistralConfig, MistralForCausalLM

from benchmarks.many_shots import EXAMPLE_TOKENS
from benchmarks.measuring import figure
from mmices.engine import attention, kernels
from mmices.engine import run as engine_run
from mmices.engine.decoder import rotary
from mmices.engine.fusion import inline
from mmices.engine.sequence import Decoding, Generation, Tokens
from mmices.models.networks.pretrained import llama_decoder

CARD = 80e9
_LAYERS = 32
_LAYERS_RUN = 2  # each frees what the one before needed; the cache has all 32


class _Tally(TorchDispatchMode):
    """The bytes that are held now, and the most that were."""

    held = 0
    peak = 0

    def __init__(self) -> None:
        super().__init__()
        self._known: weakref.WeakSet[Any] = weakref.WeakSet()

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result = function(*arguments, **options or {})
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.is_meta and tensor.untyped_storage() not in self._known:
                storage = tensor.untyped_storage()
                self._known.add(storage)
                self.held += storage.nbytes()
                weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self.held)
        return result

    def _free(self, size: int) -> None:
        self.held -= size


def _prompt(keys: list[str]) -> Tokens:
    """Each example is an image of 256 tokens, and some text."""
    images = np.repeat(np.arange(len(keys)), EXAMPLE_TOKENS)
    images[np.arange(len(images)) % EXAMPLE_TOKENS >= 256] = -1
    return Tokens(np.ones(len(images), np.int64), images, tuple(keys), 32)


def _peak(prompts: list[Tokens]) -> float:
    device = torch.device("meta")
    features = torch.empty(256, 4096, dtype=torch.bfloat16)
    with _Tally() as tally:
        with device:
            model = MistralForCausalLM._from_config(MistralConfig(num_hidden_layers=_LAYERS), dtype=torch.bfloat16)
        decoder = llama_decoder(model.model, model.lm_head, inline, rotary(128, 1e6, torch.bfloat16), device)
        del decoder.blocks[_LAYERS_RUN:]
        with (
            mock.patch.multiple(
                engine_run,
                free_memory=lambda device: CARD - tally.held,
                can_join=lambda *_: True,
                beam_search=lambda logits, *_: [Generation((), 0)] * len(logits),
            ),
            # As on a GPU, where SDPA's fused kernel never holds the scores.
            mock.patch.object(
                attention, "scaled_dot_product_attention", lambda *given: kernels.partial_attention(*given)[0]
            ),
        ):
            engine_run.in_order(engine_run.generate(decoder, prompts, lambda key: features, Decoding(1, (), ())))
    return tally.peak / 1e9


def run(options: Namespace) -> None:
    shown = [str(number) for number in range(256)]
    fixed = [_prompt([*shown, f"query {number}"]) for number in range(300)]
    figure("GB for 256 fixed shots (target 80)", _peak(fixed))
    figure("GB for 256 shots of a query's own (target 80)", _peak(fixed[:1]))
