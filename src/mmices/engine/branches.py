"""A prompt's choices as a tree of tokens that grows from its end."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Ints = NDArray[np.int64]


class Level(NamedTuple):
    """The nodes at one depth whose next token some choice needs."""

    parents: _Ints  # [nodes] into the level before
    tokens: _Ints  # [nodes]
    choices: _Ints  # [choices that go on]
    nodes: _Ints  # the node at which each of them stands
    targets: _Ints  # and its next token


class Branches:
    """For `sea END`, `sea lion END` and `cat END`, the model runs on three tokens:

    level   nodes        next tokens that are read
    0       the prompt   sea, sea, cat
    1       sea, cat     END, lion, END
    2       lion         END
    """

    def __init__(self, choices: Sequence[Sequence[int]]) -> None:
        self.choices = [tuple(tokens) for tokens in choices]
        self.levels: list[Level] = []
        earlier: dict[tuple[int, ...], int] = {}
        for depth in range(max(map(len, self.choices))):
            going_on = [number for number, tokens in enumerate(self.choices) if len(tokens) > depth]
            prefixes: dict[tuple[int, ...], int] = {}
            nodes = [prefixes.setdefault(self.choices[number][:depth], len(prefixes)) for number in going_on]
            parents = [earlier[prefix[:-1]] if depth else 0 for prefix in prefixes]
            tokens = [prefix[-1] if depth else 0 for prefix in prefixes]
            targets = [self.choices[number][depth] for number in going_on]
            self.levels.append(Level(*map(np.array, (parents, tokens, going_on, nodes, targets))))
            earlier = prefixes
        self.size = sum(len(level.tokens) for level in self.levels[1:])  # the tokens that the model runs on
