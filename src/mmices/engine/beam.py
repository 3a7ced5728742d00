"""Beam search at length penalty 0, with the winners of transformers' `generate`."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from mmices.engine.planner import rank_within
from mmices.engine.sequence import Decoding, Generation, Ints, not_a_number


def beam_search(
    logits: Tensor, advance: Callable[[Ints, Ints], Tensor], limits: Ints, decoding: Decoding
) -> list[Generation]:
    """`logits` is [prompts, vocabulary]. `advance(parents, tokens)` extends beams and returns their next logits."""
    best = [Generation((), -np.inf)] * len(limits)
    owners = np.arange(len(limits))
    scores = np.zeros(len(limits), np.float32)
    history = np.empty((len(limits), 0), np.int64)
    while True:
        gains, tokens = _candidates(logits, decoding)
        parents = np.repeat(np.arange(len(owners)), gains.shape[1])
        totals = (scores[:, None] + gains).ravel()
        order = np.lexsort((-totals, owners[parents]))
        parents = parents[order]
        tokens = tokens.ravel()[order]
        totals = totals[order]
        prompts = owners[parents]

        ends = np.isin(tokens, decoding.stops)
        last = limits[prompts] == history.shape[1] + 1
        for finished in np.flatnonzero((ends | last) & (rank_within(prompts) < decoding.beams)):
            if totals[finished] > best[prompts[finished]].log_probability:
                path = (*history[parents[finished]].tolist(), int(tokens[finished]))
                best[prompts[finished]] = Generation(path, float(totals[finished]))

        live = np.flatnonzero(~ends & ~last)
        live = live[rank_within(prompts[live]) < decoding.beams]
        # Scores only fall, so a beam at or below a finished one cannot win, and nor can any beam that it displaces.
        live = live[totals[live] > np.array([entry.log_probability for entry in best])[prompts[live]]]
        if not len(live):
            return best
        owners = prompts[live]
        scores = totals[live]
        history = np.column_stack([history[parents[live]], tokens[live]])
        logits = advance(parents[live], tokens[live])


def _candidates(logits: Tensor, decoding: Decoding) -> tuple[np.ndarray, Ints]:
    """Each beam's best next tokens and their log-probabilities; the step's one transfer to the host."""
    log_probabilities = logits.log_softmax(-1, dtype=torch.float32)
    log_probabilities[:, list(decoding.banned)] = -torch.inf
    gains, tokens = (part.cpu().numpy() for part in log_probabilities.topk(decoding.beams + len(decoding.stops)))
    if np.isnan(gains).any():
        raise not_a_number(logits.dtype)
    return gains, tokens
