"""Answers that need no model, to show how much of a score the demonstrations alone explain."""

from collections import Counter
from collections.abc import Callable

from mmices.prompts.prompt import Prompt


def majority_vote(prompt: Prompt) -> str:
    """The commonest answer among the demonstrations; of several, the one shown last."""
    return Counter(shown.answer for shown in reversed(prompt.demonstrations)).most_common(1)[0][0]


def copy_last(prompt: Prompt) -> str:
    return prompt.demonstrations[-1].answer


RULES: dict[str, Callable[[Prompt], str]] = {"majority-vote": majority_vote, "copy-last": copy_last}
