"""VQA accuracy, with the answer normalisation of the VQA challenge's scorer, oddities included."""

import re
from collections.abc import Sequence
from functools import lru_cache

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_COUNTING = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NUMBERS = {word: str(value) for value, word in enumerate(_COUNTING)} | {"none": "0"}
_ARTICLES = {"a", "an", "the"}
_CONTRACTED = """
    ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mightn't mustn't needn't oughtn't
    shan't shouldn't wasn't weren't won't wouldn't could've might've must've not've should've they've we've what've
    where've who've would've you've he'd how'd it'd someone'd something'd there'd they'd where'd who'd you'd he's
    how's somebody's someone's that's there's what's when's where's who's why's how'll it'll somebody'll someone'll
    something'll they'll what'll who'll why'll you'll there're they're what're why're you're ma'am o'clock 'twas y'all
    couldn't've hadn't've he'd've it'd've mightn't've she'd've shouldn't've somebody'd've someone'd've
    something'd've there'd've they'd've we'd've who'd've wouldn't've you'd've y'all'll y'all'd've 'ow's'at
"""
# Each is restored from the spellings that lack one apostrophe. The scorer has one entry the wrong way round.
_CONTRACTIONS = {
    word[:place] + word[place + 1 :]: word
    for word in _CONTRACTED.split()
    for place, mark in enumerate(word)
    if mark == "'"
} | {"somebody'd": "somebodyd"}


def _trim(text: str) -> str:
    return text.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=1 << 18)
def normalise(answer: str) -> str:
    text = original = _trim(answer)
    if marks := set(original).intersection(_PUNCTUATION):
        in_number = re.search(r"\d,\d", original)
        for mark in marks:
            text = text.replace(mark, "" if in_number or f"{mark} " in original or f" {mark}" in original else " ")
    text = re.sub(r"\.(?!\d)", "", text, count=32)  # the scorer passes a flag worth 32 where the count belongs
    words = (_NUMBERS.get(word, word) for word in text.lower().split())
    return " ".join(_CONTRACTIONS.get(word, word) for word in words if word not in _ARTICLES)


def _leave_one_out(matches: int, annotators: int) -> float:
    """The mean, over annotators, of min(1, matches among the others / 3)."""
    thirds = matches * min(3, matches - 1) + (annotators - matches) * min(3, matches)
    return 100 * thirds / (3 * annotators)


def accuracy(prediction: str, answers: Sequence[str]) -> float:
    """As open_flamingo scores: both sides are always normalised."""
    return _leave_one_out(list(map(normalise, answers)).count(normalise(prediction)), len(answers))


def official_accuracy(prediction: str, answers: Sequence[str]) -> float:
    """As the challenge scores: nothing is normalised when all annotators agree."""
    trimmed = list(map(_trim, answers))
    if len(set(trimmed)) > 1:
        return accuracy(prediction, answers)
    return _leave_one_out(trimmed.count(_trim(prediction)), len(answers))


def gqa_accuracy(prediction: str, answers: Sequence[str]) -> float:
    """As the paper's code scores GQA: equal but for case, full stops and outer spaces."""
    found, *wanted = (text.lower().replace(".", "").strip() for text in (prediction, *answers))
    return 100.0 if found and found in wanted else 0.0
