"""Trunks: long prefixes that many prompts share, as `fixed` demonstrations are.

A trunk is computed once. Every later token sees all of it, so attending to it takes no mask, and the rest of each
prompt is planned as if the trunk were not there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmices.engine.attention import Geometry
from mmices.engine.planner import common_prefix, depth_first
from mmices.engine.sequence import Tokens

_SHORTEST = 128  # tokens; below this, a second attention call costs more than the rows' repeats


class Group(NamedTuple):
    trunk: int  # the length of the prefix that they have in a trunk
    prompts: list[int]


def groups(prompts: Sequence[Tokens], budget: int) -> list[Group]:
    """Depth-first, so that each trunk continues what it can of the one before. The first group has no trunk.

    A prefix becomes a trunk if repeating it for each prompt would fill half a batch of `budget` tokens.
    """
    order, shared = depth_first(prompts)
    lengths = np.array([len(prompts[index]) for index in order])
    found = [Group(0, [])]
    subtrees = [(0, len(order), found[0])] if order else []
    while subtrees:
        start, stop, group = subtrees.pop()
        repeats = stop - start - 1
        if 2 * repeats * (lengths[start:stop].max() - group.trunk) < budget:
            group.prompts.extend(order[start:stop])
            continue
        fork = shared[start + 1 : stop].min()
        depth = int(min(fork, lengths[start:stop].min() - 1))  # a prompt keeps its last token, which gives the logits
        if depth - group.trunk >= _SHORTEST and 2 * repeats * (depth - group.trunk) >= budget:
            group = Group(depth, [])
            found.append(group)
        bounds = [start, *(start + 1 + np.flatnonzero(shared[start + 1 : stop] == fork)).tolist(), stop]
        subtrees += [(bounds[part - 1], bounds[part], group) for part in range(len(bounds) - 1, 0, -1)]
    return [group for group in found if group.prompts]


class Trunk:
    """The keys and values of one prefix. It is kept from one block of prompts to the next."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self.clear()

    def clear(self) -> None:
        self._tokens: Tokens | None = None
        self._layers: list[Tensor] = []  # each [keys or values, key heads, capacity, width]

    def reserve(self, length: int) -> None:
        geometry = self._geometry
        shape = (2, geometry.key_heads, length, geometry.head_width)
        if not self._layers or self._layers[0].shape[2] < length:
            self.clear()
            self._layers = [
                torch.empty(shape, dtype=geometry.dtype, device=geometry.device) for _ in range(geometry.layers)
            ]

    def known(self, prompt: Tokens) -> int:
        """How many of a prompt's first tokens it holds."""
        return common_prefix(self._tokens, prompt) if self._tokens else 0

    def up_to(self, length: int) -> list[Tensor]:
        return [layer[:, :, :length] for layer in self._layers] if length else []

    def write(self, prompt: Tokens, start: int, stop: int, row: Sequence[Tensor]) -> None:
        """`row` is the cache of a batch that held nothing but these tokens of the prompt."""
        for layer, computed in zip(self._layers, row, strict=True):
            layer[:, :, start:stop] = computed[:, 0, :, : stop - start]
        self._tokens = prompt.cut(0, stop)
