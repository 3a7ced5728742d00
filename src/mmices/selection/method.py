"""What a selection method is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from mmices.cells import Order
from mmices.errors import InputError
from mmices.features.modalities import Modality
from mmices.selection.pool import Indices, Pool, Space
from mmices.tasks import Task

Value = TypeVar("Value")


@dataclass(frozen=True)
class Problem:
    """A method gets only what its record declares, since a cell is named, and computed anew, by that alone."""

    pool: Pool
    shots: int
    spaces: dict[str, Space]
    given_k: int | None = None
    given_seed: int | None = None
    weight: float = 0.5

    def within(self, rows: Indices, queries: Indices) -> "Problem":
        spaces = {modality: space.within(rows, queries) for modality, space in self.spaces.items()}
        return replace(self, pool=self.pool.within(rows, queries), spaces=spaces)

    def space(self, modality: Modality) -> Space:
        return _declared(self.spaces.get(modality), f"'{modality}' in features")

    @property
    def image(self) -> Space:
        return self.space("image")

    @property
    def text(self) -> Space:
        return self.space("text")

    @property
    def classes(self) -> Indices:
        if self.pool.classes is None:
            raise InputError("this method needs the support set's answers, which mmices.Selector takes")
        return self.pool.classes

    @property
    def k(self) -> int:
        return _declared(self.given_k, "uses_k=True")

    @property
    def seed(self) -> int:
        return _declared(self.given_seed, "seeded=True")


def _declared(value: Value | None, trait: str) -> Value:
    if value is None:
        raise InputError(f"this method's record needs {trait}")
    return value


class Drafting(NamedTuple):
    method: str
    shots: int  # by default


@dataclass(frozen=True)
class Method:
    name: str
    label: str
    rank: Callable[[Problem], list[Indices]] | None = None  # None for a user's function or file; see `custom`
    features: tuple[Modality, ...] = ()  # in the order in which it compares them
    uses_k: bool = False
    seeded: bool = False
    ranks: bool = True  # false for a random draw, which `order` cannot change
    is_oracle: bool = False  # whether it sees the query's true answer
    about: str = ""  # one sentence for a reader of the report
    shared: bool = False  # whether all queries get the same demonstrations
    order: Order = "nearest-first"  # where it puts its best demonstration by default

    def drafting(self, task: Task) -> Drafting | None:
        """How the model first answers each query, if this method compares an answer that it may not know."""
        if "answered" in self.features and not self.is_oracle:
            return Drafting("rices", 4)
        return Drafting("random", 32) if "text" in self.features and not task.has_question else None

    def choose(self, problem: Problem) -> Indices:
        """[queries, shots] support rows, best first."""
        assert self.rank
        require_enough(problem.pool, problem.shots)
        if problem.pool.groups is None:
            return np.stack([problem.pool.best(ranked, problem.shots) for ranked in self.rank(problem)])
        chosen = np.empty((len(problem.pool.query_ids), problem.shots), np.int64)
        for rows, queries in problem.pool.parts():  # each group is a problem of its own
            chosen[queries] = rows[self.choose(problem.within(rows, queries))]
        return chosen


def require_enough(pool: Pool, shots: int) -> None:
    is_grouped = pool.groups is not None
    for part in [pool.within(*one) for one in pool.parts()] if is_grouped else [pool]:
        for query, name in enumerate(part.query_ids):
            if (available := part.available(query)) < shots:
                unit_name = "images" if part.one_per_image else "examples"
                besides = f" besides the image of query '{name}'" if len(part.forbidden[query]) else ""
                where = f" in the group of query '{name}'" if is_grouped else ""
                raise InputError(
                    f"{shots} shots need {shots} support {unit_name}, but there are only {available}{where}{besides}"
                )
