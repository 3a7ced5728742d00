"""The controls, which answer by a rule."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmices.backends.backend import Answered, Backend, Prediction
from mmices.models.families.baseline import RULES
from mmices.models.model import Model
from mmices.prompts.prompt import Prompt, Request


class RuleAnswerer:
    def __init__(self, model: Model, images: Path) -> None:
        self._rule = RULES[model.options.rule]
        self.facts: dict[str, Any] = {}

    @staticmethod
    def dtype_for(model: Model) -> None:
        return None

    def request(self, prompt: Prompt) -> Request:
        return Request(prompt.query.id, "", (), 0)

    def answer(self, prompts: Sequence[Prompt], requests: Sequence[Request]) -> Answered:
        yield [(index, Prediction(self._rule(prompt))) for index, prompt in enumerate(prompts)]

    def restore(self, stored: Prediction) -> Prediction:
        return stored


BACKEND = Backend("rule", "mmices.backends.rule:RuleAnswerer", on_gpu=False, stored=False, slowdown=0)
