"""The two ways in which images enter a decoder."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from mmices.engine.decoder import Step, add_in_pieces
from mmices.engine.planner import rank_within

_TILE = 32


class CrossBlock(Protocol):
    def query(self, x: Tensor) -> Tensor:
        """[tokens, width] to [tokens, heads, head width]."""

    def keys_values(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """[images, latents, image width] to two of [images, latents, heads, head width]."""

    def output(self, mixed: Tensor) -> Tensor:
        """Projected and gated."""

    def mlp(self, x: Tensor) -> Tensor:
        """Gated."""


class _Tiles(NamedTuple):
    """The tokens that see an image, in equal groups that each see one."""

    tokens: Tensor  # [seeing]
    grid: Tensor  # [tiles, size] into `tokens`
    images: Tensor  # [tiles]
    homes: Tensor  # [seeing] into the flat grid


def _tiles(step: Step, device: torch.device) -> _Tiles:
    tokens = np.flatnonzero(step.images >= 0)
    images = step.images[tokens]
    ranks = rank_within(images)
    counts = np.bincount(images)
    size = min(_TILE, int(counts.max()))
    tiles = -(-counts // size)
    homes = (np.cumsum(tiles) - tiles)[images] * size + ranks
    grid = np.zeros((tiles.sum(), size), np.int64)
    grid.flat[homes] = np.arange(len(tokens))
    arrays = tokens, grid, np.repeat(np.arange(len(counts)), tiles), homes
    return _Tiles(*(torch.from_numpy(array).to(device, non_blocking=True) for array in arrays))


class CrossAttention:
    """Flamingo's way. A token sees only the latest image, so only that image's latents are read."""

    def __init__(self, blocks: Mapping[int, CrossBlock]) -> None:
        self._blocks = blocks

    def __call__(self, layer: int, x: Tensor, step: Step) -> Tensor:
        if (block := self._blocks.get(layer)) is None:
            return x
        if (step.images >= 0).any():
            if not step.scratch:
                step.scratch["tiles"] = _tiles(step, x.device)
            tiles: _Tiles = step.scratch["tiles"]
            if step.features is not None:
                keys, values = block.keys_values(step.features.unflatten(0, (len(step.starts), -1)))
                step.memory[layer] = keys[: step.remembered].clone(), values[: step.remembered].clone()
            else:
                keys, values = step.memory[layer]
            parts = block.query(x[tiles.tokens])[tiles.grid], keys[tiles.images], values[tiles.images]
            queries, keys, values = (part.transpose(1, 2) for part in parts)
            mixed = scaled_dot_product_attention(queries, keys, values)
            x.index_add_(0, tiles.tokens, block.output(mixed.transpose(1, 2).flatten(2).flatten(0, 1)[tiles.homes]))
        add_in_pieces(x, block.mlp)  # runs even for tokens that see no image
        return x


def inline(layer: int, x: Tensor, step: Step) -> Tensor:
    """The decoder-only way: features replace their tokens' embeddings.

    Features several times the decoder's width hold further slices, added ahead of the next layers (Qwen3-VL).
    """
    if step.features is None:
        return x
    if not step.scratch:
        tokens = np.flatnonzero(step.images >= 0)
        rows = torch.from_numpy(step.starts[step.images[tokens]] + step.offsets[tokens]).to(x.device)
        step.scratch["tokens"] = torch.from_numpy(tokens).to(x.device)
        step.scratch["slices"] = step.features[rows].split(x.shape[1], dim=1)
    tokens = step.scratch["tokens"]
    slices = step.scratch["slices"]
    if layer == 0:
        return x.index_copy_(0, tokens, slices[0])
    return x.index_add_(0, tokens, slices[layer]) if layer < len(slices) else x
