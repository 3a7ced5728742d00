"""Beam search against a plain one that never stops early, on made-up models in which ends are common."""

import numpy as np
import pytest
import torch

from mmices.engine.beam import beam_search
from mmices.engine.sequence import Decoding
from mmices.errors import InputError


def logits_of(path):
    return torch.from_numpy(np.random.default_rng([len(path), *path]).normal(size=9) * 1.5).float()


def plain_search(start, limit, decoding):
    live, finished = [(0.0, ())], []
    for step in range(limit):
        candidates = sorted(
            (
                (score + gain, (*path, token))
                for score, path in live
                for token, gain in enumerate(logits_of((start, *path)).log_softmax(0).tolist())
                if token not in decoding.banned
            ),
            reverse=True,
        )
        finished += [one for one in candidates[: decoding.beams] if one[1][-1] in decoding.stops or step == limit - 1]
        live = [one for one in candidates if one[1][-1] not in decoding.stops][: decoding.beams]
    return max(finished)[1]


@pytest.mark.parametrize("decoding", [Decoding(3, (0,), (8,)), Decoding(3, (0, 1, 2), ()), Decoding(4, (), (1,))])
def test_winners_equal_those_of_a_search_without_early_stop(decoding):
    paths, limits = [(start,) for start in range(100)], np.arange(100) % 7 + 1
    extended = []

    def advance(parents, tokens):
        paths[:] = [(*paths[parent], int(token)) for parent, token in zip(parents, tokens, strict=True)]
        extended.append(len(paths))
        return torch.stack([logits_of(path) for path in paths])

    found = beam_search(torch.stack([logits_of(path) for path in paths]), advance, limits, decoding)
    assert [one.tokens for one in found] == [plain_search(start, limits[start], decoding) for start in range(100)]
    assert (sum(extended) < 0.7 * decoding.beams * (limits - 1).sum()) == bool(decoding.stops)


def test_output_that_is_not_a_number_is_an_error():
    with pytest.raises(InputError, match="not a number"):
        beam_search(torch.full((1, 9), torch.nan), None, np.array([3]), Decoding(3, (0,), ()))
