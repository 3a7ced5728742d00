"""Signs that a score does not mean what it seems to."""

import re
from collections import Counter
from collections.abc import Sequence

from mmices.normalisation import normalise

_STUTTER = re.compile(r"(\D{1,20}?)\1{3,}")
_FEWEST = 10  # queries, below which sameness proves nothing


def degenerate(predictions: Sequence[str], generations: Sequence[str], answers: Sequence[Sequence[str]]) -> str | None:
    """A description, with examples, if the output is mostly empty, stutters, or is one string over and over."""
    count = len(predictions)
    commonest, repeats = Counter(predictions).most_common(1)[0]
    expected_repeats = max(Counter(given[0] for given in answers if given).values(), default=0)
    suspects = {
        "are empty": [not text for text in predictions],
        "repeat one piece of text": [bool(_STUTTER.fullmatch("".join(text.split()))) for text in predictions],
    }
    if count >= _FEWEST and repeats >= 0.9 * count > expected_repeats:
        suspects["are the same string"] = [text == commonest for text in predictions]
    for fault, flags in suspects.items():
        if sum(flags) > count / 2:
            examples = list(dict.fromkeys(text for text, flag in zip(generations, flags, strict=True) if flag))[:3]
            return f"{sum(flags)} of {count} predictions {fault}, such as {', '.join(map(repr, examples))}"
    return None


def copy_rates(predictions: Sequence[str], shown: Sequence[Sequence[str]]) -> tuple[float, float]:
    """The percentage of predictions that equal any demonstration's answer, and the last one's."""
    forms = {text: normalise(text) for text in {text for answers in shown for text in answers}}
    copies = [
        (normalise(text), [forms[answer] for answer in answers])
        for text, answers in zip(predictions, shown, strict=True)
    ]
    return (
        100 * sum(text in answers for text, answers in copies) / len(copies),
        100 * sum(text in answers[-1:] for text, answers in copies) / len(copies),
    )
