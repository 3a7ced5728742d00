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
    choices: tuple[str, ...] = ()  # that are listed with its question


class Protocol(NamedTuple):
    """How a model is asked on a dataset."""

    is_papers: bool = False  # a Flamingo on one of the paper's datasets, with its token limits and cuts
    instruction: str | None = None
    max_new_tokens: int | None = None  # as the dataset sets it, until `token_limit` has settled it
    ranks: bool = False  # whether choices are ranked by likelihood, not generated
    turns: str = "many"  # of a chat, unless the model's config says


class Prompt(NamedTuple):
    task: str
    demonstrations: tuple[PromptExample, ...]
    query: PromptExample
    best_first: bool = True  # whether the most similar demonstration stands first
    protocol: Protocol = Protocol()
    choices: tuple[str, ...] = ()  # the query's own, or the dataset's

    def without(self, count: int) -> "Prompt":
        """With the `count` least similar demonstrations left out."""
        if self.best_first:
            return self._replace(demonstrations=self.demonstrations[: len(self.demonstrations) - count])
        return self._replace(demonstrations=self.demonstrations[count:])

    def with_choices_listed(self) -> "Prompt":
        """Each question with its own choices. The dataset's stand once, at the query, unless they are to be ranked."""
        query = self.query if self.protocol.ranks else self.query._replace(choices=self.choices)
        *demonstrations, query = map(_with_choices_listed, (*self.demonstrations, query))
        return self._replace(demonstrations=tuple(demonstrations), query=query)

    @property
    def images(self) -> tuple[Picture, ...]:
        return tuple(image for example in (*self.demonstrations, self.query) for image in example.images)


def _with_choices_listed(example: PromptExample) -> PromptExample:
    if not example.choices:
        return example
    lines = [example.question, "Choices:", *(f"- {choice}" for choice in example.choices)]
    return example._replace(question="\n".join(lines))


class Request(NamedTuple):
    """A model's own text, with `<image>` in place of each image."""

    id: str
    text: str
    images: tuple[Picture, ...]
    max_new_tokens: int
    further_stops: tuple[int, ...] = ()  # tokens that end a turn in the template, besides the model's own
    continuations: tuple[str, ...] = ()  # to score in place of generating: each choice with the end of its turn
