"""Selections that users bring: a Python function, or lists in a file."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mmices.datasets.examples import COLUMN, Examples, one_or_all
from mmices.draws import random_number
from mmices.errors import InputError
from mmices.options.methods import MethodOptions
from mmices.records import read_records, require_unique
from mmices.selection.method import Problem
from mmices.selection.pool import Indices, Pool, Space, Vectors
from mmices.user_code import blamed_on, load_function


@dataclass(frozen=True)
class Query:
    """What a selector knows of a query, which never includes its answers. Features are unit vectors [width]."""

    id: str
    question: str
    image_features: Vectors | None
    text_features: Vectors | None
    image: str | list[str]  # a path, or several
    group: str
    choices: tuple[str, ...]


class Support:
    """The support set as a selector sees it. Every list and array has one entry per example."""

    def __init__(self, examples: Examples, spaces: dict[str, Space]) -> None:
        table = examples.support
        self.ids: list[str] = table["id"].to_pylist()
        self.questions: list[str] = table["question"].to_pylist()
        self.answers: list[list[str]] = table["answers"].to_pylist()
        self.images = [one_or_all(paths) for paths in examples.paths(table).to_pylist()]
        self.groups: list[str] = table["group"].to_pylist()
        self._examples = examples
        self._spaces = spaces

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        """By name in lower case. Those that are the dataset's own hold text."""
        table = self._examples.support
        ours: dict[str, list[Any]] = {
            "id": self.ids,
            "image": self.images,
            "question": self.questions,
            "answers": self.answers,
        }
        ours |= {"choices": table["choices"].to_pylist()} if self._examples.task.has_choices else {}
        return {name: table[COLUMN + name].to_pylist() for name in self._examples.own_columns} | ours

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def image_features(self) -> Vectors:
        return self._space("image").vectors[self._space("image").rows]

    @cached_property
    def text_features(self) -> Vectors:
        return self._space("text").vectors[self._space("text").rows]

    def image_similarity(self, query: Query) -> Vectors:
        return self._similarity(self._space("image"), query.image_features)

    def text_similarity(self, query: Query) -> Vectors:
        return self._similarity(self._space("text"), query.text_features)

    def _space(self, kind: str) -> Space:
        if kind not in self._spaces:
            raise InputError(f"add '{kind}' to this method's `features` in the config")
        return self._spaces[kind]

    @staticmethod
    def _similarity(space: Space, vector: Any) -> Vectors:
        return (space.vectors @ vector)[space.rows]


def by_function(function: str, problem: Problem, examples: Examples) -> Indices:
    selector = load_function(function)
    support = Support(examples, problem.spaces)
    chosen = []
    queries = examples.queries
    columns = (queries["question"], examples.paths(queries), queries["group"])
    for row, (question, paths, group) in enumerate(zip(*(column.to_pylist() for column in columns), strict=True)):
        name = problem.pool.query_ids[row]
        image, text = (
            problem.spaces[kind].query(row) if kind in problem.spaces else None for kind in ("image", "text")
        )
        rng = np.random.default_rng(random_number("selector", problem.given_seed or 0, name))
        query = Query(name, question, image, text, one_or_all(paths), group, examples.query_choices[row])
        with blamed_on(function, f"{function} failed on query '{name}'"):
            returned = selector(query, support, problem.shots, rng)
            ranked = returned if isinstance(returned, np.ndarray) else np.array(list(returned))
        place = f"{function}, on query '{name}'"
        if ranked.ndim != 1 or ranked.dtype.kind not in "iu" or not np.all((ranked >= 0) & (ranked < len(support))):
            raise InputError(
                f"{place}: return positions in the support set, whole numbers from 0 to {len(support) - 1}"
            )
        chosen.append(_first(problem.pool, row, ranked, problem.shots, place))
    return np.stack(chosen)


def from_file(options: MethodOptions, pool: Pool, shots: int, examples: Examples) -> Indices:
    path = options.file
    assert path
    records = read_records(path, ["query_id", "demo_ids"])
    require_unique((record.text("query_id"), record.place) for record in records)
    lists = {record.text("query_id"): record for record in records}
    ids = examples.support["id"].to_pylist()
    rows = {name: row for row, name in enumerate(ids)}
    chosen = []
    for query, name in enumerate(pool.query_ids):
        if name not in lists:
            raise InputError(f"{path} has no row for query '{name}'")
        place = lists[name].place
        names = lists[name].texts("demo_ids")[:: -1 if options.listed == "nearest-last" else 1]
        if unknown := [demo for demo in names if demo not in rows]:
            raise InputError(f"{place}: '{unknown[0]}' is not the id of {_support_example(examples)}")
        ranked = np.array([rows[demo] for demo in names])
        used = pool.best(ranked, shots)
        if own := used[np.isin(used, pool.forbidden[query])].tolist():
            raise InputError(
                f"{place}: '{ids[own[0]]}' shows the image of query '{name}' itself. "
                "Take it out, or set `own_image: allow` on the experiment."
            )
        if strangers := np.setdiff1d(used, pool.allowed(query, used)).tolist():
            raise InputError(f"{place}: '{ids[strangers[0]]}' is not in the group of query '{name}'")
        chosen.append(_first(pool, query, ranked, shots, place))
    return np.stack(chosen)


def _support_example(examples: Examples) -> str:
    whole = examples.facts["whole_support"]
    if examples.support_size == whole:
        return "a support example"
    return (
        f"one of the {examples.support_size:,} support examples that max_support keeps of {whole:,}; remove that limit"
    )


def _first(pool: Pool, query: int, ranked: Indices, shots: int, place: str) -> Indices:
    chosen = pool.best(pool.allowed(query, ranked), shots)
    if len(chosen) < shots:
        dropped = (
            " once the query's own image, other groups and repeated images are left out" if len(ranked) >= shots else ""
        )
        raise InputError(f"{place}: {shots} shots need {shots} demonstrations, but there are {len(chosen)}{dropped}")
    if len(set(chosen.tolist())) < shots:
        raise InputError(f"{place}: a demonstration stands twice")
    return chosen
