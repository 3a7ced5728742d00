"""Prompts from a plain-text template."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from mmices.models.replies import ReplyRule, label_pattern
from mmices.options.models import Template
from mmices.prompts.prompt import IMAGE, Prompt, PromptExample
from mmices.tasks import TASKS

if TYPE_CHECKING:
    from mmices.models.text.prompter import Prompter


class PlainFormat:
    """With the template that the model's config gives for the task, or else the family's."""

    def __init__(self, prompter: "Prompter", task: str, defaults: Mapping[str, Template]) -> None:
        own = prompter.options.template_for(task)
        self._prompter = prompter
        self._template = own or defaults[TASKS[task].template]
        self._has_own_prefix = bool(own and own.prefix)
        self._pieces = self._template.pieces[:-1]
        self._closing = self._template.pieces[-1][0]
        added = prompter.tokenizer.get_added_tokens_decoder()
        special = {token.content: number for number, token in added.items() if token.special}
        closers = [number for name, number in special.items() if self._closing.strip().startswith(name)]
        self.further_stops = tuple(number for number in closers if number not in prompter.stops)
        self.reply = ReplyRule(self._endings(list(special), is_closed_by_token=bool(closers)))

    def _endings(self, special: list[str], is_closed_by_token: bool) -> tuple[str, ...]:
        """What follows an answer in the template, and the labels that begin the next example."""

        def visible(text: str) -> str:
            for name in special:  # a generation is decoded without them
                text = text.replace(name, "")
            return text

        *opening, answer_label = (visible(literal).strip() for literal, _ in self._pieces)
        labels = [label for label in opening if len(label) > 1] or [answer_label]
        endings = [label_pattern(label) for label in labels if len(label) > 1]
        closing = visible(self._closing)
        if not is_closed_by_token and ("\n" in closing or len(closing.strip()) > 1):
            endings.append(re.escape(closing.strip(" ")))
        return tuple(endings)

    def render(self, prompt: Prompt) -> str:
        prefix = self._template.prefix
        if prompt.protocol.instruction and not self._has_own_prefix:
            prefix = self._prompter.plain(prompt.protocol.instruction) + "\n"
        demonstrations = [self._fill(example) + self._closing for example in prompt.demonstrations]
        *before_answer, (label, _) = self._pieces
        query = self._fill(prompt.query, before_answer) + label.rstrip()
        return "".join([prefix, *demonstrations, query])

    def continuation(self, answer: str) -> str:
        label = self._pieces[-1][0]
        return label[len(label.rstrip()) :] + self._prompter.plain(answer) + self._prompter.end_of_turn(self._closing)

    def _fill(self, example: PromptExample, pieces: list[tuple[str, str]] | None = None) -> str:
        values = {
            "image": IMAGE * len(example.images),
            "question": self._prompter.plain(example.question),
            "answer": self._prompter.plain(example.answer),
        }
        return "".join(literal + values[field] for literal, field in pieces or self._pieces)
