"""Prompts as a conversation in a model's own chat template."""

from typing import TYPE_CHECKING

from mmices.errors import InputError
from mmices.models.replies import THINKING, ReplyRule, label_pattern
from mmices.prompts.chat import turns_of
from mmices.prompts.prompt import Prompt

if TYPE_CHECKING:
    from mmices.models.text.chat import ChatPrompter


class ChatFormat:
    further_stops = ()

    def __init__(self, prompter: "ChatPrompter", task: str) -> None:
        self._prompter = prompter
        self._options = prompter.options
        if not prompter.processor.chat_template:
            raise InputError(f"{self._options.path} has no chat template; give the model a `template` for {task}")
        opens_thinking = prompter.assistant_opening.rstrip().endswith(THINKING[0])
        self.reply = ReplyRule(self._endings(), opens_thinking)

    def _endings(self) -> tuple[str, ...]:
        """The label of the user's next turn: ` USER:`. Not a bare word that follows an end-of-turn token, as `user`."""
        between = self._prompter.between_turns
        ids = self._prompter.tokenizer.encode(between, add_special_tokens=False).ids
        label = self._prompter.decode(ids).strip()
        return (label_pattern(label),) if label and not label.isalpha() else ()

    def render(self, prompt: Prompt) -> str:
        options = self._options
        turns = turns_of(prompt, options.instruction.get(prompt.task), options.turns, options.system)
        in_one_turn = (options.turns or prompt.protocol.turns) == "one"
        return self._prompter.conversation([self._prompter.message(turn, in_one_turn) for turn in turns])

    def continuation(self, answer: str) -> str:
        prompter = self._prompter
        if self.reply.opens_thinking or prompter.is_asked_to_think:
            raise InputError("this model thinks before it answers, so set `answer_by: generation` on the dataset")
        return prompter.before_answer + prompter.plain(answer) + prompter.end_of_turn(prompter.between_turns)
