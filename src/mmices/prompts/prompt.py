"""A prompt before any model's template is applied, and after."""

from typing import NamedTuple

from mmices.picture import Picture

IMAGE = "<image>"
# A non-character. Inside a special token's name it keeps the tokenizer from matching it, and is then normalised away.
MARK = "\ufdd0"


class PromptExample(NamedTuple):
    """A demonstration or the query as the model gets it. The query's answer is empty."""

    id: str
    images: tuple[Picture, ...]
    question: str
    answer: str


class Protocol(NamedTuple):
    """How a model is asked on a dataset."""

    is_papers: bool = False  # a Flamingo on one of the paper's datasets, with its token limits and cuts
    instruction: str | None = None
    max_new_tokens: int | None = None  # as the dataset sets it, until `token_limit` has settled it


class Prompt(NamedTuple):
    task: str
    demonstrations: tuple[PromptExample, ...]
    query: PromptExample
    best_first: bool = True  # whether the most similar demonstration stands first
    protocol: Protocol = Protocol()

    def without(self, count: int) -> "Prompt":
        """With the `count` least similar demonstrations left out."""
        if self.best_first:
            return self._replace(demonstrations=self.demonstrations[: len(self.demonstrations) - count])
        return self._replace(demonstrations=self.demonstrations[count:])

    @property
    def images(self) -> tuple[Picture, ...]:
        return tuple(image for example in (*self.demonstrations, self.query) for image in example.images)


class Request(NamedTuple):
    """A model's own text, with `<image>` in place of each image."""

    id: str
    text: str
    images: tuple[Picture, ...]
    max_new_tokens: int
    further_stops: tuple[int, ...] = ()  # tokens that end a turn in the template, besides the model's own
