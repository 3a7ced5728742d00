"""The log-probabilities of each prompt's choices, level by level through its branches."""

from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor

from mmices.engine.branches import Branches
from mmices.engine.decoder import Map
from mmices.engine.sequence import Generation, Ints, not_a_number, ranked

_LOGITS_AT_ONCE = 512  # rows, each as long as the vocabulary


def rank(
    hidden: Tensor, extend: Callable[[Ints, Ints], Tensor], head: Map, trees: Sequence[Branches]
) -> list[Generation]:
    """`hidden` is [prompts, width]. `extend(parents, tokens)` adds nodes and returns their hidden states."""
    totals = [np.zeros(len(tree.choices)) for tree in trees]
    firsts = dict(enumerate(range(len(trees))))  # per prompt that goes on, its first row in `hidden`
    for depth in count():
        levels = {prompt: trees[prompt].levels[depth] for prompt in firsts}
        rows = np.concatenate([firsts[prompt] + level.nodes for prompt, level in levels.items()])
        targets = np.concatenate([level.targets for level in levels.values()])
        gains = _log_probabilities(hidden, head, rows, targets)
        bounds = np.cumsum([len(level.choices) for level in levels.values()])
        for (prompt, level), own in zip(levels.items(), np.split(gains, bounds[:-1]), strict=True):
            totals[prompt][level.choices] += own

        deeper = {prompt: trees[prompt].levels[depth + 1] for prompt in firsts if len(trees[prompt].levels) > depth + 1}
        if not deeper:
            break
        parents = np.concatenate([firsts[prompt] + level.parents for prompt, level in deeper.items()])
        hidden = extend(parents, np.concatenate([level.tokens for level in deeper.values()]))
        starts = np.cumsum([0, *(len(level.tokens) for level in deeper.values())])
        firsts = dict(zip(deeper, starts.tolist(), strict=False))
    return [ranked(tree.choices, total.tolist()) for tree, total in zip(trees, totals, strict=True)]


def _log_probabilities(hidden: Tensor, head: Map, rows: Ints, targets: Ints) -> np.ndarray:
    """Of each target token, after its row of `hidden`."""
    found = np.empty(len(rows))
    for start in range(0, len(hidden), _LOGITS_AT_ONCE):
        inside = np.flatnonzero((start <= rows) & (rows < start + _LOGITS_AT_ONCE))
        everything = head(hidden[start : start + _LOGITS_AT_ONCE]).log_softmax(-1, dtype=torch.float32)
        found[inside] = everything[rows[inside] - start, targets[inside]].cpu().numpy()
    if np.isnan(found).any():
        raise not_a_number(hidden.dtype)
    return found
