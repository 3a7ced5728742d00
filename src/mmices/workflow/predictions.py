"""`mmices predictions`: stored results as flat records."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mmices.cells import Cell
from mmices.config.schema import Config
from mmices.datasets.examples import one_or_all
from mmices.errors import InputError
from mmices.results import GENERATIONS, PART, SCORES, STATISTICS, file_stem, read_result
from mmices.targets.catalogue import find_targets
from mmices.workflow.paths import Paths


def read_predictions(scores: Path) -> Iterator[dict[str, Any]]:
    """Needs the two files of a cell and nothing else: no config, data or weights."""
    table, facts = read_result(scores)
    generations = read_result(scores.parent.parent / GENERATIONS.name / facts["generations"])[0]
    # As far as its format and its task have them.
    wanted = ["demo_ids", "generation", "truncated", "dropped", "refused", "question", "answers"]
    wanted += ["images", "choices", "log_probabilities"]
    generations = generations.select([name for name in wanted if name in generations.column_names])
    cell = dict(facts["cell"])
    fields = {"model": cell.pop("model"), **cell.pop("view"), **cell, "metric": facts["metric"]}
    fields["dtype"] = facts["run"].get("dtype")
    for scored, generated in zip(table.drop_columns("sample").to_pylist(), generations.to_pylist(), strict=True):
        record = fields | {"query_id": scored["query_id"], "demo_ids": generated.pop("demo_ids")}
        record |= {"prediction": scored["prediction"], "score": scored["score"], **generated}
        if "images" in record:
            record["image"] = one_or_all(record.pop("images"))
        if "choices" in record:
            record["log_probabilities"] = dict(zip(record.pop("choices"), record["log_probabilities"], strict=True))
        if further := list(facts.get("metrics", ()))[1:]:
            record["scores"] = {facts["metric"]: scored["score"]} | {
                one: scored[STATISTICS + one][0] for one in further
            }
        for column in facts.get("breakdown", ()):
            record[PART + column if column in record else column] = scored[PART + column]
        yield record


def target_predictions(config: Config, name: str) -> Iterator[dict[str, Any]]:
    """A cell whose data, weights or code have changed since gives its latest result, marked as stale."""
    paths = Paths(config)
    by_age = sorted(SCORES.glob("*.parquet"), key=lambda file: file.stat().st_mtime)
    newest = {file.stem.rpartition(".")[0]: file for file in by_age}

    def latest(cell: Cell) -> Path | None:
        if paths.scores(cell).exists():
            return paths.scores(cell)
        return newest.get(file_stem(cell))

    rows = [row for target in find_targets(config, [name]) if target.needs_scores for row in target.rows]
    files = {cell: latest(cell) for row in rows for cell in row.cells}
    if not any(files.values()):
        raise InputError(f"'{name}' has no results in this folder yet; run it first")
    stale = sum(file not in (None, paths.scores(cell)) for cell, file in files.items())
    if (absent := list(files.values()).count(None)) or stale:
        print(
            f"Warning: of {len(files)} cells, {absent} have no result and {stale} are stale; run '{name}' again.",
            file=sys.stderr,
        )
    for cell, file in files.items():
        if file:
            yield from (record | {"stale": file != paths.scores(cell)} for record in read_predictions(file))


def predictions_of(target: str, config: Callable[[], Config]) -> Iterator[dict[str, Any]]:
    """Of a target's name, or of a file in results/scores, which needs no config."""
    is_file = target.endswith(".parquet") and Path(target).is_file()
    return read_predictions(Path(target)) if is_file else target_predictions(config(), target)
