"""Prompts as a conversation in a model's own chat template."""

from typing import TYPE_CHECKING, Any

from mmices.errors import InputError
from mmices.models.replies import THINKING, ReplyRule, label_pattern
from mmices.prompts.prompt import IMAGE, Prompt, PromptExample
from mmices.tasks import TASKS

if TYPE_CHECKING:
    from mmices.models.text.chat import ChatPrompter

Turn = dict[str, Any]


class ChatFormat:
    further_stops = ()

    def __init__(self, prompter: "ChatPrompter", task: str) -> None:
        self._prompter = prompter
        self._options = prompter.options
        self._task = TASKS[task]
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
        plain = self._prompter.plain
        # The model's own instruction wins over the dataset's, which replaces the task's request for brevity.
        own = self._options.instruction.get(prompt.task)
        opening = prompt.protocol.instruction if own is None else None
        request = own if own is not None else "" if opening is not None else self._task.instruction
        if (self._options.turns or prompt.protocol.turns) == "one":
            turns = self._one_turn(prompt, opening or (request if own is None else None), own or "")
        else:
            turns = self._many_turns(prompt, opening, request)
        if self._options.system:
            turns.insert(0, self._prompter.turn("system", plain(self._options.system)))
        return self._prompter.conversation(turns)

    def continuation(self, answer: str) -> str:
        prompter = self._prompter
        if self.reply.opens_thinking or prompter.is_asked_to_think:
            raise InputError("this model thinks before it answers, so set `answer_by: generation` on the dataset")
        return prompter.before_answer + prompter.plain(answer) + prompter.end_of_turn(prompter.between_turns)

    def _question(self, example: PromptExample, request: str) -> str:
        return self._prompter.plain("\n".join(filter(None, [example.question, request])))

    def _many_turns(self, prompt: Prompt, opening: str | None, request: str) -> list[Turn]:
        turns = []
        for example in (*prompt.demonstrations, prompt.query):
            turns.append(self._prompter.turn("user", self._question(example, request), len(example.images)))
            turns.append(self._prompter.turn("assistant", self._prompter.plain(example.answer)))
        if opening:
            turns[0]["content"].insert(0, {"type": "text", "text": self._prompter.plain(opening) + "\n"})
        return turns[:-1]

    def _one_turn(self, prompt: Prompt, opening: str | None, request: str) -> list[Turn]:
        """The images are marked in the text, since some templates move a turn's images to its start."""
        blocks = [self._prompter.plain(opening)] if opening else []
        for example in (*prompt.demonstrations, prompt.query):
            question = self._question(example, request)
            answer = f"Answer: {self._prompter.plain(example.answer)}".rstrip()
            blocks.append(IMAGE * len(example.images) + "\n".join(filter(None, [question, answer])))
        return [self._prompter.turn("user", "\n\n".join(blocks))]
