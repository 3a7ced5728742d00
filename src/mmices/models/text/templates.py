"""Filling a plain-text template with a prompt's examples."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from mmices.options.models import Template
from mmices.prompts.prompt import IMAGE, Prompt, PromptExample
from mmices.tasks import TASKS

if TYPE_CHECKING:
    from mmices.models.text.prompter import Prompter


def fill_template(prompter: "Prompter", prompt: Prompt, defaults: Mapping[str, Template]) -> str:
    """With the template that the model's config gives for the task, or else the family's."""
    template = prompter.options.template.get(prompt.task) or defaults[TASKS[prompt.task].template]

    def fill(pattern: str, example: PromptExample) -> str:
        return pattern.format(
            image=IMAGE * len(example.images),
            question=prompter.plain(example.question),
            answer=prompter.plain(example.answer),
        )

    demonstrations = [fill(template.example, example) for example in prompt.demonstrations]
    up_to_answer = template.example.partition("{answer}")[0].rstrip()
    return "".join([template.prefix, *demonstrations, fill(up_to_answer, prompt.query)])
