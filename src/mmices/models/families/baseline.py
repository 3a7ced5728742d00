"""Controls that need no weights, to show how much of a score the demonstrations alone explain."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, ClassVar

from pydantic import AfterValidator

from mmices.errors import require_known
from mmices.models.family import Family
from mmices.options.models import ModelOptions
from mmices.prompts.prompt import Prompt


def majority_vote(prompt: Prompt) -> str:
    """The commonest answer among the demonstrations; of several, the one shown last."""
    return Counter(example.answer for example in reversed(prompt.demonstrations)).most_common(1)[0][0]


def copy_last(prompt: Prompt) -> str:
    return prompt.demonstrations[-1].answer


RULES: dict[str, Callable[[Prompt], str]] = {"majority-vote": majority_vote, "copy-last": copy_last}


class BaselineOptions(ModelOptions):
    engine: ClassVar[str] = "baseline"
    rule: Annotated[str, AfterValidator(lambda name: require_known(name, RULES))]


_ABOUT = {
    "majority-vote": "No model: it gives the commonest answer among the demonstrations, and never sees the query.",
    "copy-last": "No model: it gives the last demonstration's answer, and never sees the query.",
}
FAMILY = Family(
    about=lambda options: _ABOUT.get(options.rule, ""),
    name="baseline",
    options=BaselineOptions,
    backends={"baseline": "rule"},
    needs_demonstrations=True,
)
