"""How many tokens a model may generate."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mmices.prompts.prompt import Protocol
from mmices.tasks import TASKS

if TYPE_CHECKING:
    from mmices.models.model import Model

# Few, so that one more row of data seldom changes the limit, and with it every stored answer's key.
STEPS = (32, 64, 128, 256, 512)
_SPARE_TOKENS = 4  # for the end token, and a full stop or the like
_THINKING_TOKENS = 2048


def token_limit(model: "Model", task: str, protocol: Protocol, longest_answers: Sequence[str]) -> int:
    """The model's own wins over the dataset's, and that over the default."""
    if limit := model.options.max_new_tokens.get(task) or protocol.max_new_tokens:
        return limit
    if protocol.is_papers:
        return TASKS[task].papers_tokens
    if not model.family.prompter:  # its tokenizer is unknown, but no token is shorter than a byte
        return _step(max((len(answer.encode()) for answer in longest_answers), default=0))
    # An answer follows a space in some templates and not in others.
    texts = [model.prompter.plain(space + answer) for answer in longest_answers for space in ("", " ")]
    encodings = model.prompter.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    limit = _step(max((len(encoding.ids) for encoding in encodings), default=0))
    thinks = model.format(task).reply.opens_thinking or getattr(model.prompter, "is_asked_to_think", False)
    return limit + _THINKING_TOKENS if thinks else limit


def _step(tokens: int) -> int:
    return next((step for step in STEPS if step >= tokens + _SPARE_TOKENS), STEPS[-1])
