"""From what a model said, or from its log-probabilities, to one of the choices."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mmices.normalisation import words_of

_Choices = tuple[str, ...]


def probabilities(choices: _Choices, scores: Sequence[float]) -> dict[str, float]:
    """The softmax over the choices."""
    weights = np.exp(np.array(scores) - max(scores))
    return dict(zip(choices, (weights / weights.sum()).tolist(), strict=True))


@lru_cache(maxsize=1 << 16)
def choice_in(reply: str, choices: _Choices) -> str:
    """The choice that a reply is, or else the only one that it names; empty if there is none."""
    if reply in choices:
        return reply
    words = words_of(reply)
    equal = [choice for choice in choices if "".join(words_of(choice)) == "".join(words)]
    if equal:
        return equal[0] if len(equal) == 1 else ""

    named = []
    rest = f" {' '.join(words)} "
    for choice in sorted(choices, key=len, reverse=True):  # `sea lion` takes its words away from `sea`
        phrase = f" {' '.join(words_of(choice))} "
        if re.fullmatch("[A-Za-z]", choice):  # as in `B) Walter` and `It is B`, but not `A dog`
            named += [choice] if re.search(rf"(?<![\w']){choice}(?=[.):,]|$)", reply) else []
        elif phrase in rest:
            named.append(choice)
            rest = rest.replace(phrase, " | ")
    return named[0] if len(named) == 1 else ""
