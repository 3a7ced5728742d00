"""The tasks. To add one, add its record to `TASKS`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

FEWEST_ANNOTATORS = 4  # with fewer, leaving one out never leaves the three that full marks need


@dataclass(frozen=True)
class Task:
    name: str
    label: str
    has_question: bool  # without one, selection by text compares the answer that the model drafts first
    answers_column: str
    template: str  # which of a family's templates it takes, unless the model's config gives it one
    instruction: str  # follows each question in a chat
    max_new_tokens: int
    cut: Callable[[str], str]  # the answer in a raw generation, which may run on into an invented next example
    default_metric: Callable[[Sequence[Sequence[str]]], str]  # given every query's answers
    decoding_tokens: int  # for estimates: beams times steps, weighted for their poorer use of a GPU


# At the very start only a whole field label ends the answer, so that "Short sleeved" survives.
_END_OF_ANSWER = re.compile(r"^(?:Question|Answer|Short answer):|(?<=.)(?:Question|Answer|Short|, )", re.DOTALL)
_END_OF_CAPTION = re.compile(r"^Output:|(?<=.)Output", re.DOTALL)


def _cut_answer(generation: str) -> str:
    return _END_OF_ANSWER.split(generation.strip(), maxsplit=1)[0].strip()


def _cut_caption(generation: str) -> str:
    return _END_OF_CAPTION.split(generation.strip(), maxsplit=1)[0].replace('"', "").strip()


def _metric_for_questions(answers: Sequence[Sequence[str]]) -> str:
    return "vqa" if all(len(given) >= FEWEST_ANNOTATORS for given in answers) else "exact"


_RECORDS = [
    Task(
        name="vqa",
        label="Question answering",
        has_question=True,
        answers_column="answers",
        template="vqa",
        instruction="Answer the question with a single word or short phrase.",
        max_new_tokens=5,
        cut=_cut_answer,
        default_metric=_metric_for_questions,
        decoding_tokens=25,
    ),
    Task(
        name="caption",
        label="Captioning",
        has_question=False,
        answers_column="captions",
        template="caption",
        instruction="Describe the image in one short sentence.",
        max_new_tokens=20,
        cut=_cut_caption,
        default_metric=lambda answers: "cider",
        decoding_tokens=120,
    ),
]
TASKS = {task.name: task for task in _RECORDS}
