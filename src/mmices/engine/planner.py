"""The planner: prompts become a prefix tree over (token, image), in which each node is computed once.

Sorting the prompts lists the tree depth-first, so a prompt adds exactly the tokens after its common prefix with the
one before. For the linear layers a batch is those tokens end to end, without padding. For attention it is cut into
*rows*: subtrees that are mostly trunk, each with one stretch of the key-value cache for all its prompts and beams.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from mmices.engine.sequence import Ints, Tokens

ALIGNMENT = 16  # of key lengths, as fused attention kernels want


def aligned(length: int) -> int:
    return -(-length // ALIGNMENT) * ALIGNMENT


@dataclass
class _Row:
    prompts: list[int] = field(default_factory=list)
    shared: list[int] = field(default_factory=list)  # each prompt's common prefix with the one before
    length: int = 0
    longest: int = 0
    generated: int = 0  # cache slots that its beams may fill

    def has_room(self, length: int, shared: int, slots: int) -> bool:
        """Every token of a row is scored against all of its keys, so a row stays near the length of one prompt."""
        filled = self.length + self.generated
        return filled + (length - shared) + slots <= 2 * max(self.longest, length) + 256


def _image_numbers(prompts: Sequence[Tokens]) -> dict[str, int]:
    """Images that generated tokens look at come first, so that the others can be freed after the prefill."""
    last = [prompt.image_keys[prompt.next_image] for prompt in prompts if prompt.next_image >= 0]
    every = [key for prompt in prompts for key in prompt.image_keys]
    return {key: number for number, key in enumerate(dict.fromkeys(last + every))}


def _numbered(prompt: Tokens, numbers: dict[str, int]) -> Ints:
    """Indexable by the prompt's own image numbers, -1 included."""
    return np.array([*map(numbers.__getitem__, prompt.image_keys), -1])


def _nodes(prompts: Sequence[Tokens]) -> list[Ints]:
    """One number for each pair of token and image, so that prompts compare as plain arrays."""
    numbers = _image_numbers(prompts)
    return [prompt.ids | (_numbered(prompt, numbers)[prompt.images] << 32) for prompt in prompts]


def equal_start(first: Ints, second: Ints) -> int:
    shorter = min(len(first), len(second))
    differs = first[:shorter] != second[:shorter]
    return int(differs.argmax()) if differs.any() else shorter


def common_prefix(first: Tokens, second: Tokens) -> int:
    return equal_start(*_nodes([first, second]))


def depth_first(prompts: Sequence[Tokens]) -> tuple[list[int], Ints]:
    """The prompts' order in the tree, and in that order each one's common prefix with the one before."""
    nodes = _nodes(prompts)
    order = sorted(range(len(prompts)), key=lambda index: nodes[index].tobytes())
    shared = [equal_start(nodes[before], nodes[after]) for before, after in pairwise(order)]
    return order, np.array([0, *shared][: len(order)], np.int64)


def _rows(prompts: Sequence[Tokens], beams: int) -> list[_Row]:
    rows: list[_Row] = []
    previous = 0  # the length of the prompt before
    order, prefixes = depth_first(prompts)
    for index, shared in zip(order, prefixes.tolist(), strict=True):
        length = len(prompts[index])
        slots = prompts[index].slots(beams)
        is_mostly_shared = 2 * shared >= min(previous, length)
        if rows and is_mostly_shared and rows[-1].has_room(length, shared, slots):
            rows[-1].length += length - shared
        else:
            rows.append(_Row(length=length))
        row = rows[-1]
        row.longest = max(row.longest, length)
        row.generated += slots
        row.prompts.append(index)
        row.shared.append(shared)
        previous = length
    return rows


def batches(prompts: Sequence[Tokens], beams: int, budget: int) -> Iterator[list[int]]:
    """Groups of prompts that need at most `budget` cache slots, or one row. Rows of like length go together."""
    rows = sorted(_rows(prompts, beams), key=lambda row: -row.length)
    start = 0
    while start < len(rows):
        stop = start + 1
        generated = rows[start].generated
        while stop < len(rows):
            generated = max(generated, rows[stop].generated)
            too_short = 2 * rows[stop].length < rows[start].length and 4 * (stop - start) * rows[start].length > budget
            if too_short or (stop + 1 - start) * (rows[start].length + generated) > budget:
                break
            stop += 1
        yield [index for row in rows[start:stop] for index in row.prompts]
        start = stop


class Tree:
    """The layout of one batch.

    The prompts `a b c`, `a b d` and `a x` have five nodes, and would fill two rows:

        ids     a b c d x        each node once, for the linear layers
        nodes   0 1 2 3 | 0 4    the grid [rows, width]; the second row repeats the `a` that it attends to
        depths  0 1 2 2 | 0 1    each column's position in its prompt
        ends    4 4 3 4 | 2 2    where each column's subtree ends, so a column sees column k if k <= it < ends[k]
    """

    def __init__(self, prompts: Sequence[Tokens], beams: int) -> None:
        rows = _rows(prompts, beams)
        numbers = _image_numbers(prompts)
        width = aligned(max(row.length for row in rows))
        self.image_keys = list(numbers)
        self.generated = max(row.generated for row in rows)
        # [rows, width]
        self.nodes = np.zeros((len(rows), width), np.int64)
        self.depths = np.zeros_like(self.nodes)
        self.ends = np.tile(np.arange(1, width + 1), (len(rows), 1))
        # per prompt
        self.rows = np.zeros(len(prompts), np.int64)
        self.columns: dict[int, Ints] = {}
        self.next_images = np.array([_numbered(prompt, numbers)[prompt.next_image] for prompt in prompts])
        self.next_positions = np.array([prompt.positions.max() + 1 for prompt in prompts])

        ids, images, offsets, positions, homes = [], [], [], [], []
        path = np.empty(0, np.int64)  # the nodes of the prompt before
        node_count = 0
        for number, row in enumerate(rows):
            columns = np.empty(0, np.int64)  # of the prompt before, in this row
            column_count = 0
            for index, shared in zip(row.prompts, row.shared, strict=True):
                prompt = prompts[index]
                # Nodes are shared across rows, columns only within one.
                shared_columns = shared if column_count else 0
                new_nodes = node_count + np.arange(len(prompt) - shared)
                new_columns = column_count + np.arange(len(prompt) - shared_columns)
                path = np.concatenate([path[:shared], new_nodes])
                columns = np.concatenate([columns[:shared_columns], new_columns])
                node_count += len(new_nodes)
                column_count += len(new_columns)

                self.nodes[number, columns] = path
                self.depths[number, columns] = np.arange(len(prompt))
                self.ends[number, columns] = column_count
                self.rows[index] = number
                self.columns[index] = columns

                ids.append(prompt.ids[shared:])
                images.append(_numbered(prompt, numbers)[prompt.images[shared:]])
                offsets.append(_offsets(prompt)[shared:])
                positions.append(prompt.positions[:, shared:])
                homes.append(number * width + columns[shared:])
        # per node
        self.ids = np.concatenate(ids)
        self.images = np.concatenate(images)
        self.offsets = np.concatenate(offsets)  # the count of earlier tokens of its image
        self.homes = np.concatenate(homes)  # its place in the flattened grid
        axes = max(map(len, positions))  # a prompt without images has one
        self.positions = np.concatenate([np.broadcast_to(part, (axes, part.shape[1])) for part in positions], axis=1)
        self.last_columns = np.array([self.columns[index][-1] for index in range(len(prompts))])


def _offsets(prompt: Tokens) -> Ints:
    ranks = rank_within(prompt.images)
    return ranks if prompt.begun is None else ranks + np.append(prompt.begun, 0)[prompt.images]


def rank_within(groups: Ints) -> Ints:
    """For each entry, the number of earlier entries with the same value."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks
