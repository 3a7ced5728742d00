"""What a setting draws its replacements from."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.resources import files
from itertools import chain, islice
from typing import TYPE_CHECKING

from mmices.draws import integers
from mmices.errors import InputError
from mmices.prompts.prompt import PromptExample

if TYPE_CHECKING:
    from mmices.datasets.examples import Examples


class Replacements:
    """Draws depend on the seed and the example alone, so a demonstration reads the same at every shot count."""

    def __init__(self, examples: "Examples", seed: int | None) -> None:
        """`seed` is None for a setting that is not seeded."""
        self.task = examples.task
        self.choices = examples.choices
        self._support = examples.support
        self._seed = seed

    def draws(self, bound: int, example: PromptExample) -> Iterator[int]:
        if self._seed is None:
            raise InputError("this setting draws at random, so its record needs seeded=True")
        return integers(bound, "setting", self._seed, example.id)

    def other(
        self, options: list[str], current: str, example: PromptExample, accept: Callable[[int], bool] = lambda _: True
    ) -> str:
        """A uniform draw from the options that differ from the current text, or that text if there are none."""
        # Rejection is quick where others are common; the scan after it ends the search where they are rare.
        draws = chain(islice(self.draws(len(options), example), 64), range(len(options)))
        return next((options[row] for row in draws if options[row] != current and accept(row)), current)

    @cached_property
    def texts(self) -> list[str]:
        """Each support example's question, or its caption."""
        return self._support["text"].to_pylist()

    @cached_property
    def _groups(self) -> dict[str, str]:
        return dict(zip(self._support["id"].to_pylist(), self._support["group"].to_pylist(), strict=True))

    @cached_property
    def _row_groups(self) -> list[str]:
        return list(self._groups.values())

    def share_group(self, row: int, example: PromptExample) -> bool:
        return self._row_groups[row] == self._groups[example.id]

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
