"""A prompt as the turns of a chat, before any model's template."""

from typing import NamedTuple

from mmices.picture import Picture
from mmices.prompts.prompt import Prompt, PromptExample
from mmices.tasks import TASKS


class Turn(NamedTuple):
    role: str
    parts: list[str | Picture]


def turns_of(prompt: Prompt, instruction: str | None, layout: str | None, system: str | None) -> list[Turn]:
    """The options are the model's. Its `instruction` wins over the dataset's, and that over the request for brevity."""
    opening = prompt.protocol.instruction if instruction is None else None  # once, before the demonstrations
    default = TASKS[prompt.task].instruction if instruction is None and opening is None else ""
    if (layout or prompt.protocol.turns) == "one":
        turns = _one_turn(prompt, opening or default, instruction or "")
    else:
        turns = _many_turns(prompt, opening, instruction or default)
    return [Turn("system", [system]), *turns] if system else turns


def _question(example: PromptExample, request: str) -> str:
    return "\n".join(filter(None, [example.question, request]))


def _many_turns(prompt: Prompt, opening: str | None, request: str) -> list[Turn]:
    turns = []
    for example in (*prompt.demonstrations, prompt.query):
        turns.append(Turn("user", [*example.images, _question(example, request)]))
        turns.append(Turn("assistant", [example.answer]))
    if opening:
        turns[0].parts.insert(0, f"{opening}\n")
    return turns[:-1]


def _one_turn(prompt: Prompt, opening: str, request: str) -> list[Turn]:
    parts: list[str | Picture] = [f"{opening}\n\n"] if opening else []
    for example in (*prompt.demonstrations, prompt.query):
        text = "\n".join(filter(None, [_question(example, request), f"Answer: {example.answer}".rstrip()]))
        parts += [*example.images, text if example is prompt.query else f"{text}\n\n"]
    return [Turn("user", parts)]
