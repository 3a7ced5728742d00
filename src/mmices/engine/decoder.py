"""A transformer decoder over packed tokens. A family supplies its layers, and the way that images enter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from mmices.engine.attention import Cache, Geometry, Lookup
from mmices.engine.sequence import Ints

Map = Callable[[Tensor], Tensor]


@dataclass
class Step:
    """The tokens of one forward pass: a whole tree, or one more token for each live beam."""

    ids: Tensor  # [tokens]
    positions: Tensor  # [axes, tokens]
    images: Ints  # [tokens] into `starts`; -1 for none
    offsets: Ints  # [tokens] among the tokens of the same image
    features: Tensor | None  # [features, width], of all images end to end; only the prefill has them
    starts: Ints  # [images] into `features`
    remembered: int  # generated tokens look at none but the first so many images
    memory: dict[int, Any]  # what a fusion keeps from the prefill, by layer
    scratch: dict[str, Any] = field(default_factory=dict)  # what it works out once per step


class Block(Protocol):
    def qkv(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[tokens, width] to three of [tokens, heads * head width], before any rotation."""

    def output(self, mixed: Tensor) -> Tensor: ...

    def mlp(self, x: Tensor) -> Tensor: ...


class Fusion(Protocol):
    def __call__(self, layer: int, x: Tensor, step: Step) -> Tensor:
        """The hidden states [tokens, width] with the images' contribution ahead of a layer."""


@dataclass(frozen=True)
class Decoder:
    geometry: Geometry
    embed: Map
    blocks: Sequence[Block]
    head: Map  # final norm and logits
    fuse: Fusion
    rotation: Callable[[Tensor], tuple[Tensor, Tensor]] | None  # positions to cos and sin, [tokens, head width]
    parameters: int

    def forward(self, step: Step, cache: Cache, lookup: Lookup, wanted: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The last layer's hidden states and queries: of all tokens, or of the prompts' last tokens in `wanted`."""
        x = self.embed(step.ids)
        rotation = self.rotation(step.positions) if self.rotation else None
        for layer, block in enumerate(self.blocks):
            x = self.fuse(layer, x, step)
            queries, keys, values = (part.unflatten(1, (-1, self.geometry.head_width)) for part in block.qkv(x))
            if rotation:
                queries = _rotate(queries, *rotation)
                keys = _rotate(keys, *rotation)
            cache.write(layer, keys, values)
            if wanted is not None and layer == len(self.blocks) - 1:
                x = x[wanted]
                queries = queries[wanted]
                lookup = cache.tips()
            keys, values = cache.layers[layer]
            x += block.output(lookup.attend(queries, keys, values, cache.trunk[layer] if cache.trunk else None))
            add_in_pieces(x, block.mlp)
        return x, queries


def add_in_pieces(x: Tensor, function: Map) -> None:
    """x += function(x), on few enough tokens at a time that a wide intermediate stays small."""
    for piece in x.split(512 if x.is_cpu else 16384):
        piece += function(piece)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    half = x.shape[-1] // 2
    rotated = x * cos[:, None]
    rotated[..., :half].addcmul_(x[..., half:], sin[:, None, :half], value=-1)
    rotated[..., half:].addcmul_(x[..., :half], sin[:, None, half:])
    return rotated


def rotary(head_width: int, base: float, dtype: torch.dtype) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
    def rotation(positions: Tensor) -> tuple[Tensor, Tensor]:
        frequencies = 1 / base ** (torch.arange(0, head_width, 2, device=positions.device).float() / head_width)
        angles = (positions[0, :, None] * frequencies).repeat(1, 2)
        return angles.cos().to(dtype), angles.sin().to(dtype)

    return rotation
