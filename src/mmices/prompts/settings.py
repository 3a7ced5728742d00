"""The settings: small functions from a demonstration, or the query, to a changed one.

Draws depend on the seed and the demonstration alone, so it reads the same at every shot count.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from itertools import chain, islice

from mmices.config.schema import Setting
from mmices.datasets.examples import Examples
from mmices.draws import integers
from mmices.images import BLANK
from mmices.prompts.prompt import Shown


class Material:
    """What a setting draws replacements from."""

    def __init__(self, examples: Examples, seed: int | None) -> None:
        self.task, self._support, self._seed = examples.task, examples.support, seed

    def draws(self, bound: int, shown: Shown) -> Iterator[int]:
        return integers(bound, "setting", self._seed, shown.id)

    def other(
        self, options: list[str], current: str, shown: Shown, accept: Callable[[int], bool] = lambda _: True
    ) -> str:
        """A uniform draw from the options that differ from the current text, or that text if there are none."""
        # Rejection is quick where others are common; the scan after it ends the search where they are rare.
        draws = chain(islice(self.draws(len(options), shown), 64), range(len(options)))
        return next((options[row] for row in draws if options[row] != current and accept(row)), current)

    @cached_property
    def texts(self) -> list[str]:
        """Each support example's question, or its caption."""
        return self._support["text"].to_pylist()

    @cached_property
    def image_keys(self) -> list[str]:
        return self._support["image_key"].to_pylist()

    @cached_property
    def answers(self) -> dict[str, list[str]]:
        """Per question text, the distinct answers that any annotator gave."""
        given: dict[str, set[str]] = defaultdict(set)
        for batch in self._support.select(["question", "answers"]).to_batches(10_000):
            for question, answers in zip(batch["question"].to_pylist(), batch["answers"].to_pylist(), strict=True):
                given[question].update(answers)
        return {question: sorted(answers) for question, answers in given.items()}

    @cached_property
    def words(self) -> list[str]:
        return files("mmices.prompts").joinpath("words.txt").read_text().split()


def no_image(shown: Shown, material: Material) -> Shown:
    return shown._replace(image=None)


def blank_image(shown: Shown, material: Material) -> Shown:
    return shown._replace(image=BLANK)


def other_answer(shown: Shown, material: Material) -> Shown:
    if material.task == "vqa":
        return shown._replace(answer=material.other(material.answers[shown.question], shown.answer, shown))
    own = shown.image.key if shown.image else None
    return shown._replace(
        answer=material.other(material.texts, shown.answer, shown, lambda row: material.image_keys[row] != own)
    )


def random_question(shown: Shown, material: Material) -> Shown:
    return shown._replace(question=material.other(material.texts, shown.question, shown))


def random_words(shown: Shown, material: Material) -> Shown:
    count = 1 if material.task == "vqa" else len(shown.answer.split())
    words = (material.words[row] for row in material.draws(len(material.words), shown))
    return shown._replace(answer=" ".join(islice((word for word in words if word != shown.answer), count)))


@dataclass(frozen=True)
class Change:
    demonstration: Callable[[Shown, Material], Shown] | None = None
    query: Callable[[Shown, Material], Shown] | None = None


SETTINGS: dict[Setting, Change] = {
    "standard": Change(),
    "no-demo-images": Change(demonstration=no_image),
    "blank-demo-images": Change(demonstration=blank_image),
    "no-query-image": Change(query=no_image),
    "blank-query-image": Change(query=blank_image),
    "other-answer": Change(demonstration=other_answer),
    "random-question": Change(demonstration=random_question),
    "random-words": Change(demonstration=random_words),
}
