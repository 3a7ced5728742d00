"""The tasks. To add one, add its record to `TASKS`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

FEWEST_ANNOTATORS = 4  # with fewer, leaving one out never leaves the three that full marks need


@dataclass(frozen=True)
class Task:
    name: str
    label: str
    has_question: bool  # without one, selection by text compares the answer that the model drafts first
    answers_column: str
    one_per_image: bool  # whether rows on one image are one example, with all their answers
    template: str  # which of a family's templates it takes, unless the model's config gives it one
    instruction: str  # follows each question in a chat, unless the dataset or the model has its own
    default_metric: Callable[[Sequence[Sequence[str]]], str]  # given every query's answers
    papers_tokens: int  # the limit of the paper's protocol
    papers_end: re.Pattern[str]  # where that protocol cuts a generation
    papers_removed: str  # the characters that it then removes
    decoding_tokens: int  # for estimates: beams times steps, weighted for their poorer use of a GPU
    has_choices: bool = False
    default_question: str | None = None  # for rows without one

    def papers_cut(self, generation: str) -> str:
        answer = self.papers_end.split(generation.strip(), maxsplit=1)[0]
        return "".join(character for character in answer if character not in self.papers_removed).strip()


def _metric_for_questions(answers: Sequence[Sequence[str]]) -> str:
    """Annotators repeat each other. A list of accepted answers, however long, has no repeats."""
    repeating = sum(len(set(given)) < len(given) for given in answers)
    are_votes = all(len(given) >= FEWEST_ANNOTATORS for given in answers) and 2 * repeating >= len(answers)
    return "vqa" if are_votes else "exact"


_RECORDS = [
    Task(
        name="vqa",
        label="Question answering",
        has_question=True,
        answers_column="answers",
        one_per_image=False,
        template="vqa",
        instruction="Answer the question with a single word or short phrase.",
        default_metric=_metric_for_questions,
        papers_tokens=5,
        # At the very start only a whole field label ends the answer, so that "Short sleeved" survives.
        papers_end=re.compile(r"^(?:Question|Answer|Short answer):|(?<=.)(?:Question|Answer|Short|, )", re.DOTALL),
        papers_removed="",
        decoding_tokens=25,
    ),
    Task(
        name="caption",
        label="Captioning",
        has_question=False,
        answers_column="captions",
        one_per_image=True,
        template="caption",
        instruction="Describe the image in one short sentence.",
        default_metric=lambda answers: "cider",
        papers_tokens=20,
        papers_end=re.compile(r"^Output:|(?<=.)Output", re.DOTALL),
        papers_removed='"',
        decoding_tokens=120,
    ),
]
_RECORDS.append(
    replace(
        _RECORDS[0],
        name="choice",
        label="Classification or multiple choice",
        default_metric=lambda answers: "accuracy",
        has_choices=True,
        default_question="What does this image show?",
    )
)
TASKS = {task.name: task for task in _RECORDS}
