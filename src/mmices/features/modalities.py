"""What selection can compare.

image      an example's pictures
text       its question, or its caption
answered   its question and its answer together
cross      its text in the image encoder's own text tower, to compare with a query's image
"""

from typing import Literal

from mmices.tasks import Task

Modality = Literal["image", "text", "answered", "cross"]
ENCODER_OF: dict[Modality, Literal["image", "text"]] = {
    "image": "image",
    "text": "text",
    "answered": "text",
    "cross": "image",
}


def text_of(modality: str, task: Task, question: str, answer: str) -> str:
    """The question of a classification says nothing of its picture, so `cross` takes the label with it."""
    with_answer = modality == "answered" or not task.has_question or (modality == "cross" and task.has_choices)
    return " ".join(filter(None, [question, answer])) if with_answer else question
