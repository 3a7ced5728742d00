"""Calling transformers' `generate` with our decoding, in the versions of 2023 and of today alike."""

import math
from collections.abc import Callable
from typing import Any

from mmices.engine.sequence import Decoding, Generation, Tokens, not_a_number, ranked
from mmices.prompts.prompt import Request


def generate_options(decoding: Decoding, max_new_tokens: int, pad: int) -> dict[str, Any]:
    return {
        "num_beams": decoding.beams,
        "max_new_tokens": max_new_tokens,
        "eos_token_id": list(decoding.stops) or None,
        "pad_token_id": pad,
        "bad_words_ids": [[token] for token in decoding.banned] or None,
        "do_sample": False,
        "use_cache": True,
        "return_dict_in_generate": True,
        "output_scores": True,
        **({"length_penalty": 0.0} if decoding.beams > 1 else {}),
    }


def read_output(output: Any, prompt_length: int, decoding: Decoding, dtype: object) -> list[Generation]:
    """Greedy search reports no score; it is then not a number."""
    if any(step.isnan().any() or step.isposinf().any() for step in output.scores):
        raise not_a_number(dtype)
    rows = output.sequences[:, prompt_length:].tolist()
    scores = output.sequences_scores.tolist() if decoding.beams > 1 else [float("nan")] * len(rows)
    ends = [next((place + 1 for place, token in enumerate(row) if token in decoding.stops), len(row)) for row in rows]
    return [Generation(tuple(row[:end]), score) for row, end, score in zip(rows, ends, scores, strict=True)]


def log_probability(logits: Any, ids: Any, count: int) -> float:
    """Of the last `count` of ids [length], from a plain forward pass's logits [at least count + 1, vocabulary]."""
    total = logits[-count - 1 : -1].float().log_softmax(-1).gather(1, ids[-count:, None]).sum().item()
    if math.isnan(total):
        raise not_a_number(logits.dtype)
    return total


def rank_singly(request: Request, tokens: Tokens, score: Callable[[Request, tuple[int, ...]], float]) -> Generation:
    """`score` is given the prompt with a choice at its end, and that choice's tokens."""
    assert tokens.branches
    wholes = [request._replace(text=request.text + text, continuations=()) for text in request.continuations]
    return ranked(tokens.branches.choices, list(map(score, wholes, tokens.branches.choices)))
