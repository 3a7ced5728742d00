"""The choices of a classification or multiple-choice dataset, and its answers as those spell them."""

from collections.abc import Sequence
from functools import cache

from mmices.datasets.example import Example, Sides
from mmices.errors import InputError
from mmices.normalisation import normalise


def settle_choices(sides: Sides, configured: Sequence[str] | None) -> tuple[Sides, tuple[str, ...]]:
    """Returns the dataset's choices too, which are none if the rows have their own."""
    support, queries = sides
    if with_own := next((example for example in support + queries if example.choices), None):
        if configured:
            raise InputError(f"{with_own.place} has choices of its own, and the config gives `choices` too; keep one")
        return (list(map(_with_own, support)), list(map(_with_own, queries))), ()

    if configured:
        choices = tuple(configured)
        source = "the config's `choices`"
    else:
        # Of spellings that differ only in case, the first in the alphabet.
        labels = sorted({answer for example in support for answer in example.answers}, reverse=True)
        choices = tuple(sorted({label.casefold(): label for label in labels}.values()))
        source = "the support set's labels"
    if len(choices) < 2:
        raise InputError(f"{support[0].place}: {source} are only '{choices[0]}', and a choice needs two")
    support, queries = ([_spelt(example, choices, source) for example in side] for side in sides)
    return (support, queries), choices


def _with_own(example: Example) -> Example:
    choices = tuple(dict.fromkeys(example.choices))
    if len(choices) < 2:
        raise InputError(f'{example.place}: \'choices\' needs two or more, written as a list such as ["a", "b"]')
    return _spelt(example._replace(choices=choices), choices, "its choices")


def _spelt(example: Example, choices: tuple[str, ...], source: str) -> Example:
    answers = [_spelling(answer, choices) for answer in example.answers]
    if None in answers:
        shown = ", ".join(f"'{choice}'" for choice in choices[:6]) + (", ..." if len(choices) > 6 else "")
        wrong = example.answers[answers.index(None)]
        raise InputError(f"{example.place}: the answer '{wrong}' is not the text of one of {source}: {shown}")
    return example._replace(answers=tuple(filter(None, answers)))


@cache
def _spelling(answer: str, choices: tuple[str, ...]) -> str | None:
    if answer in choices:
        return answer
    alike = [choice for choice in choices if normalise(choice) == normalise(answer)]
    return alike[0] if len(alike) == 1 else None
