"""Self-attention over the planner's rows. Sharing is a matter of masks: keys and values are never moved."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import starmap

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from mmices.engine.kernels import joined, partial_attention
from mmices.engine.planner import Tree, aligned, rank_within
from mmices.engine.sequence import Ints

LONGEST_KEPT_MASK = 4608  # of a row; those of the paper's models, whose context is 2,048, are shorter


@dataclass(frozen=True)
class Geometry:
    layers: int
    heads: int
    key_heads: int
    head_width: int
    dtype: torch.dtype
    device: torch.device
    slopes: Tensor | None = None  # [heads], for ALiBi
    window: int | None = None  # a token sees only so many, itself included

    def tensor(self, array: Ints) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)


class Lookup:
    """Attention for one step: packed tokens are spread over a grid [rows, places], and read their row's cache."""

    def __init__(self, geometry: Geometry, grid: Tensor, homes: Tensor) -> None:
        self._geometry = geometry
        self._grid = grid
        self._homes = homes
        self._group = geometry.heads // geometry.key_heads
        self._blocks: list[tuple[slice, Callable[[], Tensor]]] = []

    def allow(self, places: slice, visible: Callable[[], Tensor], depths: Tensor, key_depths: Tensor) -> None:
        """`visible` gives [rows, places, keys]; the depths, [rows, places] and [rows, keys], are positions in a prompt.

        The masks of a long row together grow with the square of its length, so each layer makes them anew.
        """
        bias = partial(self._bias, self._geometry, visible, depths, key_depths)
        self._blocks.append((places, bias if self._grid.shape[1] > LONGEST_KEPT_MASK else cache(bias)))

    @staticmethod
    def _bias(geometry: Geometry, make_visible: Callable[[], Tensor], depths: Tensor, key_depths: Tensor) -> Tensor:
        visible = make_visible()
        if geometry.window:  # measured in depth, since a row holds several branches
            visible = visible & (key_depths[:, None, :] > depths[:, :, None] - geometry.window)
        group = geometry.heads // geometry.key_heads
        if geometry.slopes is None:
            bias = torch.zeros(visible.shape, dtype=geometry.dtype, device=geometry.device)[:, None]
        else:  # relative to the query, where few bits suffice for the keys that matter
            distance = (key_depths[:, None, :] - depths[:, :, None]).float()
            bias = (geometry.slopes[:, None, None] * distance[:, None]).to(geometry.dtype)
        bias.masked_fill_(~visible[:, None], -torch.inf)
        return bias.repeat_interleave(group, dim=2) if group > 1 else bias

    def _spread(self, queries: Tensor, places: slice) -> Tensor:
        """To [rows, key heads, places * group, width]: heads that share keys become further queries."""
        return queries[self._grid[:, places]].unflatten(2, (-1, self._group)).transpose(1, 2).flatten(2, 3)

    def _pack(self, blocks: list[Tensor]) -> Tensor:
        """The reverse, for all blocks from the last to the first, to [tokens, key heads, group, ...]."""
        grid = torch.cat([block.unflatten(2, (-1, self._group)).transpose(1, 2) for block in blocks[::-1]], dim=1)
        return grid.flatten(0, 1).index_select(0, self._homes)

    def _inputs(self, queries: Tensor, keys: Tensor, values: Tensor) -> Iterator[tuple[Tensor, ...]]:
        """Last block first: its mask is the largest, so the others fit into the memory that it frees."""
        for places, make_bias in reversed(self._blocks):
            bias = make_bias()
            seen = bias.shape[-1]
            yield self._spread(queries, places), keys[:, :, :seen], values[:, :, :seen], bias

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, trunk: Tensor | None = None) -> Tensor:
        """[tokens, heads, width] and a cache of [rows, key heads, slots, width] to [tokens, heads * width].

        `trunk` is [keys or values, key heads, length, width], all of which every token sees too.
        """
        blocks = self._inputs(queries, keys, values)
        if trunk is None:
            return self._pack(list(starmap(scaled_dot_product_attention, blocks))).flatten(1)
        mixed, log_sums = zip(*starmap(partial_attention, blocks), strict=True)
        in_rows = self._pack(list(mixed)), self._pack(list(log_sums))
        together = queries.unflatten(1, (-1, self._group)).transpose(0, 1).flatten(1, 2)[None]
        found = partial_attention(together, trunk[:1], trunk[1:])
        of_trunk, log_sum = (part[0].unflatten(1, (-1, self._group)).transpose(0, 1) for part in found)
        return joined(in_rows, (of_trunk, log_sum)).flatten(1)

    def weights(self, queries: Tensor, keys: Tensor) -> Tensor:
        """The attention weights [tokens, keys], as the mean over heads."""
        [(places, make_bias)] = self._blocks
        bias = make_bias()
        scores = self._spread(queries, places).float() @ keys[:, :, : bias.shape[-1]].float().mT
        weights = (scores * queries.shape[-1] ** -0.5 + bias).softmax(-1)
        return weights.unflatten(2, (-1, self._group)).mean(dim=(1, 3)).flatten(0, 1)[self._homes]


class Cache:
    """The keys and values of one batch, and which of them each live beam descends from."""

    def __init__(self, geometry: Geometry, tree: Tree, trunk: Sequence[Tensor] = ()) -> None:
        self.trunk = trunk  # per layer, of the tokens before the tree
        self._geometry = geometry
        self._tree = tree
        rows, self._used = tree.nodes.shape
        slots = aligned(self._used + tree.generated)
        shape = (rows, geometry.key_heads, slots, geometry.head_width)
        self.layers = [
            torch.zeros(2, *shape, dtype=geometry.dtype, device=geometry.device) for _ in range(geometry.layers)
        ]
        self._nodes = geometry.tensor(tree.nodes)
        self._ends = geometry.tensor(tree.ends)
        self._depths = geometry.tensor(np.pad(tree.depths, ((0, 0), (0, slots - self._used))))
        self._filled = np.full(rows, self._used)
        self._target: tuple[Tensor, Tensor] | None = None

        self._rows = tree.rows
        rows_of = geometry.tensor(tree.rows)
        last = geometry.tensor(tree.last_columns)
        self._beam_depths = self._depths[rows_of, last]
        self._visible = torch.zeros(len(last), slots, dtype=torch.bool, device=geometry.device)
        self._visible[:, : self._used] = _ancestors(last[:, None], self._ends[rows_of])[:, 0]

    def write(self, layer: int, keys: Tensor, values: Tensor) -> None:
        """Store the step's keys and values [tokens, key heads, width]."""
        for stored, new in zip(self.layers[layer], (keys, values), strict=True):
            if self._target is None:
                stored[:, :, : self._nodes.shape[1]] = new[self._nodes].transpose(1, 2)
            else:
                stored[self._target[0], :, self._target[1]] = new

    def prefill(self) -> Lookup:
        """For every node of the tree. Blocks of queries skip the keys that lie after them."""
        lookup = Lookup(self._geometry, self._nodes, self._geometry.tensor(self._tree.homes))
        width = self._nodes.shape[1]
        block = 128 if self._geometry.device.type == "cpu" else 512
        for start in range(0, width, block):
            stop = min(start + block, width)
            columns = torch.arange(start, stop, device=self._geometry.device)[None]
            visible = partial(_ancestors, columns, self._ends[:, :stop])
            lookup.allow(slice(start, stop), visible, self._depths[:, start:stop], self._depths[:, :stop])
        return lookup

    def tips(self) -> Lookup:
        """For the newest token of each live beam; at first, for the last token of each prompt."""
        places = rank_within(self._rows)
        grid = np.zeros((len(self._filled), places.max() + 1), np.int64)
        grid[self._rows, places] = np.arange(len(places))
        beams = self._geometry.tensor(grid)
        seen = aligned(int(self._filled.max()))
        lookup = Lookup(self._geometry, beams, self._geometry.tensor(self._rows * grid.shape[1] + places))
        visible = self._visible[beams, :seen]
        lookup.allow(slice(None), lambda: visible, self._beam_depths[beams], self._depths[:, :seen])
        return lookup

    def branch(self, parents: Ints) -> None:
        """Replace the live beams by children of `parents`, each with a fresh slot in its parent's row."""
        self._rows = self._rows[parents]
        slots = self._filled[self._rows] + rank_within(self._rows)
        self._filled += np.bincount(self._rows, minlength=len(self._filled))
        rows, columns, chosen = map(self._geometry.tensor, (self._rows, slots, parents))
        self._visible = self._visible[chosen].scatter_(1, columns[:, None], True)
        self._beam_depths = self._beam_depths[chosen] + 1
        self._depths[rows, columns] = self._beam_depths
        self._target = rows, columns


def _ancestors(columns: Tensor, ends: Tensor) -> Tensor:
    """[rows or 1, places] and [rows, keys] to [rows, places, keys]: in depth-first order a subtree is a range."""
    keys = torch.arange(ends.shape[1], device=ends.device)
    return (keys <= columns[..., None]) & (columns[..., None] < ends[:, None, :])
