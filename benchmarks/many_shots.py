"""Many shots of 280 tokens: the work counted against the least possible, and the memory of one long prompt."""

import sys
from argparse import Namespace
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.measuring import process
from mmices.engine import attention
from mmices.engine.attention import Geometry
from mmices.engine.decoder import Decoder
from mmices.engine.planner import depth_first
from mmices.engine.run import generate
from mmices.engine.sequence import Decoding, Tokens
from mmices.grouping import in_order
from mmices.hardware import ready

EXAMPLE_TOKENS = 280
_GPU_BUDGET = 1 << 16


class _Block:
    def qkv(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return x, x[:, :8], x[:, :8]

    def output(self, mixed: Tensor) -> Tensor:
        return mixed

    def mlp(self, x: Tensor) -> Tensor:
        return x


def _generate(prompts: list[Tokens], embed: nn.Module) -> None:
    """On two tiny layers, whose four heads share their keys."""
    geometry = Geometry(2, 4, 1, 8, torch.float32, torch.device("cpu"))
    decoder = Decoder(geometry, embed, [_Block(), _Block()], nn.Identity(), lambda layer, x, step: x, None, 1)
    in_order(generate(decoder, prompts, {}.__getitem__, Decoding(1, (), ()), _GPU_BUDGET))


def _text(ids: np.ndarray) -> Tokens:
    return Tokens(ids, np.broadcast_to(-1, len(ids)), (), 1)


def _count(shots: int, queries: int = 1000) -> None:
    """The kernels only count their pairs of query and key, masked or not."""
    rng = np.random.default_rng(0)
    shown = rng.integers(1000, size=shots * EXAMPLE_TOKENS)
    prompts = [_text(np.append(shown, rng.integers(1000, size=EXAMPLE_TOKENS))) for _ in range(queries)]
    order, shared = depth_first(prompts)
    lengths = np.array([len(prompts[index]) for index in order])
    tokens, pairs = [], []

    def counted(queries: Tensor, keys: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
        pairs.append(queries.shape[0] * queries.shape[2] // 4 * keys.shape[2])
        return queries, queries[..., 0]

    embed = nn.Embedding(1000, 32)
    embed.register_forward_hook(lambda _, __, output: tokens.append(len(output)))
    with mock.patch.multiple(
        attention, partial_attention=counted, scaled_dot_product_attention=lambda *given: counted(*given)[0]
    ):
        _generate(prompts, embed)
    least_pairs = ((lengths * (lengths + 1) - shared * (shared + 1)) // 2).sum()
    print(
        f"{shots} shots, {queries:,} queries: {sum(tokens) / (lengths - shared).sum():.2f} times the least tokens, "
        f"{sum(pairs) / least_pairs:.2f} times the least attention (target 1.1)",
        flush=True,
    )


def one_prompt(length: int) -> None:
    _generate([_text(np.arange(length) % 1000)], ready(nn.Embedding(1000, 32), torch.device("cpu")))


def run(options: Namespace) -> None:
    for shots in (32, 100, 256):
        _count(shots)
    for length in (100, 15_000, 30_000, 60_000):
        _, memory = process(sys.executable, "-c", f"from benchmarks.many_shots import *; one_prompt({length})")
        print(f"One prompt of {length:,} tokens: {memory:.2f} GB for the whole process", flush=True)
