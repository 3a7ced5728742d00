"""From a raw generation to the answer that is scored. The rule follows from the prompt's template alone."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from mmices.tasks import TASKS

THINKING = ("<think>", "</think>")

_EMPHASIS = re.compile(r"(?<![\w*])\*\*(?=\S)(.+?)(?<=\S)\*\*(?![\w*])", re.DOTALL)
_WHOLLY_WRAPPED = re.compile(r"([*`])([^*`]+)\1([.!]?)")
_ANSWER_LABEL = re.compile(r"^(?:short |final )?answer\s*:\s*(?=\S)", re.IGNORECASE)


class Reply(NamedTuple):
    answer: str
    is_over: bool  # whether the text itself shows that the turn had ended


@dataclass(frozen=True)
class ReplyRule:
    endings: tuple[str, ...] = ()  # patterns for the end of the model's turn and the start of the next
    opens_thinking: bool = False  # whether the prompt ends inside a thinking block
    papers_cut: str | None = None  # a task, whose cut from the paper's protocol replaces all else

    def clean(self, generation: str) -> Reply:
        text = generation.strip()
        if self.papers_cut:
            task = TASKS[self.papers_cut]
            return Reply(task.papers_cut(text), bool(task.papers_end.search(text)))
        opening, closing = THINKING
        if closing in text:
            text = text.partition(closing)[2].strip()
        elif self.opens_thinking or text.startswith(opening):
            return Reply("", False)
        starts = [found.start() for pattern in self.endings if (found := re.search(pattern, text))]
        answer = _EMPHASIS.sub(r"\1", text[: min(starts, default=None)]).strip()
        answer = _ANSWER_LABEL.sub("", answer)
        if wrapped := _WHOLLY_WRAPPED.fullmatch(answer):
            answer = wrapped[2] + wrapped[3]
        return Reply(answer, bool(starts))


def label_pattern(label: str) -> str:
    """A label such as `Q:`, but not as the end of `FAQ:`."""
    return rf"(?<![A-Z]){re.escape(label)}" if label[0].isupper() else rf"(?<!\w){re.escape(label)}"
