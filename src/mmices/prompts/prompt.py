"""A prompt before any model's template is applied."""

from typing import NamedTuple

from mmices.images import Picture
from mmices.tasks import Task


class Shown(NamedTuple):
    """A demonstration or the query as the model gets it. The query's answer is empty."""

    id: str
    image: Picture | None
    question: str
    answer: str


class Prompt(NamedTuple):
    task: Task
    demonstrations: tuple[Shown, ...]
    query: Shown

    def without(self, count: int, best_first: bool) -> "Prompt":
        """With the `count` least similar demonstrations left out."""
        kept = self.demonstrations[: len(self.demonstrations) - count] if best_first else self.demonstrations[count:]
        return self._replace(demonstrations=kept)

    @property
    def images(self) -> tuple[Picture, ...]:
        return tuple(shown.image for shown in (*self.demonstrations, self.query) if shown.image is not None)
