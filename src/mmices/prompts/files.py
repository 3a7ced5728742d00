"""Prompt files: per query, rows of the support set and only what a setting changed, which keeps them small."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mmices.cells import ZERO_SHOT_DEMONSTRATIONS
from mmices.config.schema import Order, Setting
from mmices.datasets.examples import Examples
from mmices.files import atomic
from mmices.images import BLANK, Picture
from mmices.prompts.prompt import Prompt, Shown
from mmices.prompts.settings import SETTINGS, Material
from mmices.selection.methods import arrangement
from mmices.selection.pool import Rows

_GROUP = 256  # queries that are read together
_CHANGES = pa.struct({"image": pa.string(), "question": pa.string(), "answer": pa.string()})


@dataclass(frozen=True)
class PromptSet:
    """One cell's prompts: the first `shots` demonstrations in a file, in some order."""

    file: Path
    shots: int
    order: Order
    seed: int | None

    @property
    def depth(self) -> int:
        return self.shots or ZERO_SHOT_DEMONSTRATIONS

    @property
    def best_first(self) -> bool:
        return self.order == "nearest-first"


def _unchanged(examples: Examples, rows: Rows) -> list[Shown]:
    table, answers = examples.table.take(rows), examples.shown_answers.take(rows).to_pylist()
    columns = (table["id"].to_pylist(), examples.pictures(table), table["question"].to_pylist(), answers)
    return [
        Shown(name, picture, question, answer if row < examples.support_size else "")
        for row, name, picture, question, answer in zip(rows.tolist(), *columns, strict=True)
    ]


def _difference(before: Shown, after: Shown) -> dict[str, str | None] | None:
    if before == after:
        return None
    return {
        "image": None if after.image == before.image else "blank" if after.image else "none",
        "question": None if after.question == before.question else after.question,
        "answer": None if after.answer == before.answer else after.answer,
    }


def _apply(shown: Shown, change: dict[str, str | None] | None) -> Shown:
    if change is None:
        return shown
    image = {None: shown.image, "blank": BLANK, "none": None}[change["image"]]
    answer = shown.answer if change["answer"] is None else change["answer"]
    return Shown(shown.id, image, change["question"] or shown.question, answer)


def write_prompts(examples: Path, selection: Path, setting: Setting, seed: int | None, output: Path) -> None:
    """The prompts stage."""
    data, chosen = Examples(examples), np.load(selection)
    material, change = Material(data, seed), SETTINGS[setting]
    queries = data.support_size + np.arange(data.query_count)
    columns = {"demonstrations": pa.FixedSizeListArray.from_arrays(pa.array(chosen.ravel()), chosen.shape[1])}
    for name, function, rows in (("changes", change.demonstration, chosen.ravel()), ("query", change.query, queries)):
        if function is not None:
            distinct, inverse = np.unique(rows, return_inverse=True)
            differences = [
                _difference(shown, function(shown, material))
                for part in np.array_split(distinct, len(distinct) // 10_000 + 1)
                for shown in _unchanged(data, part)
            ]
            changes = pa.array(differences, _CHANGES).take(inverse)
            offsets = np.arange(0, len(rows) + 1, len(rows) // len(queries), dtype=np.int32)
            columns[name] = pa.ListArray.from_arrays(offsets, changes)
    with atomic(output) as partial:
        pq.write_table(pa.table(columns), partial, row_group_size=_GROUP, compression="zstd")


class PromptRows:
    """The queries `start` to `stop` of one prompt file."""

    def __init__(self, examples: Examples, file: Path, start: int, stop: int) -> None:
        with pq.ParquetFile(file) as stored:
            groups = range(start // _GROUP, (stop - 1) // _GROUP + 1)
            table = stored.read_row_groups(groups, use_threads=False).slice(start % _GROUP, stop - start)
        rows = pc.list_flatten(table["demonstrations"]).to_numpy()
        distinct, inverse = np.unique(rows, return_inverse=True)
        originals = _unchanged(examples, distinct)
        self._task, self._depth = examples.task, len(rows) // len(table)
        self._shown = [originals[position] for position in inverse.tolist()]
        self._queries = _unchanged(examples, examples.support_size + np.arange(start, stop))
        if "changes" in table.column_names:
            self._shown = list(map(_apply, self._shown, pc.list_flatten(table["changes"]).to_pylist()))
        if "query" in table.column_names:
            self._queries = list(map(_apply, self._queries, pc.list_flatten(table["query"]).to_pylist()))

    def prompts(self, wanted: PromptSet) -> list[Prompt]:
        prompts = []
        for position, query in enumerate(self._queries):
            ranks = arrangement(wanted.order, wanted.depth, wanted.seed, query.id)
            shown = [self._shown[position * self._depth + rank] for rank in ranks]
            if wanted.shots == 0:
                shown = [demonstration._replace(image=None) for demonstration in shown]
            prompts.append(Prompt(self._task, tuple(shown), query))
        return prompts


def read_prompt(examples: Examples, wanted: PromptSet, query: int) -> Prompt:
    return PromptRows(examples, wanted.file, query, query + 1).prompts(wanted)[0]


def _whole(examples: Examples, wanted: PromptSet) -> tuple[pa.Table, Rows]:
    with pq.ParquetFile(wanted.file) as stored:
        table = stored.read(use_threads=False)
    return table, pc.list_flatten(table["demonstrations"]).to_numpy().reshape(examples.query_count, -1)


def pictures_used(examples: Examples, sets: list[PromptSet]) -> list[Picture]:
    """Every picture that the prompts show."""
    used, blank = np.zeros(len(examples.table), bool), False
    for wanted in sets:
        table, chosen = _whole(examples, wanted)
        queries = examples.support_size + np.arange(examples.query_count)[:, None]
        for name, rows, depth in (("changes", chosen, wanted.shots), ("query", queries, 1)):
            kept = np.ones(rows.shape, bool)
            if name in table.column_names:
                image = pc.struct_field(pc.list_flatten(table[name]), "image")
                kept = image.is_null().to_numpy().reshape(rows.shape)
                blank |= bool(pc.any(pc.equal(image, "blank")).as_py())
            used[rows[:, :depth][kept[:, :depth]]] = True
    rows = np.flatnonzero(used)
    firsts = rows[np.unique(examples.table["image_row"].to_numpy()[rows], return_index=True)[1]]
    return examples.pictures(examples.table.take(firsts)) + [BLANK] * blank


def longest_prompts(examples: Examples, wanted: PromptSet, count: int) -> list[Prompt]:
    """The prompts with the most text, which are the likeliest not to fit a model."""
    questions = pc.binary_length(examples.table["question"]).to_numpy()
    lengths = questions + pc.binary_length(examples.shown_answers).to_numpy()
    totals = lengths[_whole(examples, wanted)[1][:, : wanted.depth]].sum(axis=1) + questions[examples.support_size :]
    return [read_prompt(examples, wanted, int(query)) for query in np.argsort(-totals, kind="stable")[:count]]


def demonstrations_shown(examples: Examples, wanted: PromptSet, dropped: Rows) -> dict[str, pa.Array]:
    """Per query, in the prompt's order: the demonstrations' ids and answers, and how many the setting changed.

    `dropped` counts, per query, the demonstrations that did not fit the model.
    """
    table, chosen = _whole(examples, wanted)
    ranks = np.array(
        [arrangement(wanted.order, wanted.depth, wanted.seed, name) for name in examples.queries["id"].to_pylist()]
    )
    places = np.arange(wanted.depth)[:: 1 if wanted.best_first else -1]
    kept = places < wanted.depth - dropped[:, None]
    flat = (ranks + chosen.shape[1] * np.arange(len(chosen))[:, None])[kept]
    rows, offsets = chosen.ravel()[flat], np.r_[0, np.cumsum(kept.sum(axis=1))].astype(np.int32)
    answers, changed = examples.shown_answers.take(rows), np.zeros(len(rows), np.int32)
    if "changes" in table.column_names:
        changes = pc.list_flatten(table["changes"]).take(flat)
        answers, changed = pc.coalesce(pc.struct_field(changes, "answer"), answers), changes.is_valid().to_numpy()
    return {
        "demo_ids": pa.ListArray.from_arrays(offsets, examples.table["id"].take(rows).combine_chunks()),
        "demo_answers": pa.ListArray.from_arrays(offsets, answers.combine_chunks()),
        "changed": pa.array(np.diff(np.r_[0, np.cumsum(changed)][offsets])),
    }
