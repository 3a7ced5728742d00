"""Calling transformers' `generate` with our decoding, in the versions of 2023 and of today alike."""

from typing import Any

from mmices.engine.sequence import Decoding, Generation, not_a_number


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
