"""The scoring stage: from a batch's shards to one cell's generations, its per-query scores and their summary."""

import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmices.cells import Cell
from mmices.datasets.examples import COLUMN, Examples
from mmices.files import read_record
from mmices.grouping import positions_of
from mmices.inference.shards import read_cell, replies_in
from mmices.metrics.choosing import choice_in, probabilities
from mmices.metrics.diagnostics import copy_rates, degenerate
from mmices.metrics.metrics import Metric
from mmices.metrics.scoring import Scoring
from mmices.prompts.files import demonstrations_shown
from mmices.prompts.order import PromptSet
from mmices.results import PART, STATISTICS, write_result


def score_cell(
    examples: Path,
    metric: Path,
    shards: list[Path],
    cell: Cell,
    answers: str,
    prompt_set: PromptSet,
    ranked: bool,
    is_oracle: bool,
    generations: Path,
    scores: Path,
) -> None:
    """`answers` is the fingerprint by which the shards know the cell.

    `ranked` says whether its demonstrations have a best one.
    """
    data = Examples(examples)
    queries = data.queries
    rows, run = read_cell(shards, answers, queries["id"])
    shown = demonstrations_shown(data, prompt_set, rows["dropped"].to_numpy())
    facts = {
        "name": cell.name,
        "cell": asdict(cell),
        "order": prompt_set.order,
        "ranked": ranked,
        "oracle": is_oracle and cell.shots > 0,
        "data": data.facts,
        "run": run,
        "seconds": pc.sum(rows["seconds"]).as_py(),
    }
    replies = replies_in(rows, run)
    # Running on to the limit after the turn had ended cuts nothing off.
    at_limit = rows["truncated"].to_pylist()
    truncated = [is_at_limit and not reply.is_over for is_at_limit, reply in zip(at_limit, replies, strict=True)]
    generated = {name: rows[name] for name in ("generation", "dropped", "refused", "sample")} | {"truncated": truncated}
    generated |= {"question": queries["question"], "answers": queries["answers"], "images": data.paths(queries)}
    if run["answer_by"] == "likelihood":
        generated |= {"choices": data.query_choices, "log_probabilities": rows["log_probabilities"]}
    write_result(generations, pa.table({"query_id": queries["id"], **generated, **shown}), facts)

    scoring = read_record(metric, Scoring)
    said = [reply.answer for reply in replies]
    outputs = {"generations": rows["generation"].to_pylist(), "predictions": said}
    if run["answer_by"]:
        outputs |= _chosen(data, rows, said, scoring)
    predictions = outputs["predictions"]
    references = queries["answers"].to_pylist()
    statistics = {
        record: np.array(scorer(outputs[record.reads]), np.float64).reshape(len(references), -1)
        for record, scorer in scoring.scorers(queries["id"].to_pylist(), references)
    }
    parts = {name: _texts(queries[column]) for name, column in scoring.parts.items()}

    totals = {record.name: record.total(values) for record, values in statistics.items()}
    copied, copied_last = copy_rates(predictions, shown["demo_answers"].to_pylist())
    chosen_or_said = [found or reply for found, reply in zip(predictions, said, strict=True)]
    facts |= {
        "generations": generations.name,
        "metric": next(iter(totals), None),
        "score": next(iter(totals.values()), None),
        "metrics": totals,
        "breakdown": list(parts),
        "by_type": _by_part(statistics, parts, queries),
        "truncated": sum(truncated),
        "empty": said.count(""),
        "refused": pc.sum(rows["refused"]).as_py(),
        "unmatched": predictions.count("") if run["answer_by"] else 0,
        "distinct_images": pc.mean(shown["distinct_images"]).as_py() if cell.shots else 0,
        "copied": copied,
        "copied_last": copied_last,
        "dropped": pc.sum(rows["dropped"]).as_py(),
        "changed": 100 * pc.sum(shown["changed"]).as_py() / max(1, len(shown["demo_ids"].values)),
        "warning": degenerate(chosen_or_said, outputs["generations"], references),
    }
    if facts["warning"]:
        print(f"Warning: {cell.name}: {facts['warning']}", file=sys.stderr)
    write_result(scores, _score_table(queries, predictions, statistics, parts), facts)


def _score_table(
    queries: pa.Table, predictions: list[str], statistics: dict[Metric, Any], parts: dict[str, list[str]]
) -> pa.Table:
    """A row per query. `statistics` holds [queries, statistics] for each metric, the leading one first."""
    samples = [
        {"question": query["question"], "answers": query["answers"]} if query["sampled"] else None
        for query in queries.select(["question", "answers", "sampled"]).to_pylist()
    ]
    lead = next(iter(statistics.values()), None)
    columns = {
        "query_id": queries["id"],
        "image": queries["cluster"],
        "prediction": predictions,
        "score": pa.nulls(len(predictions), pa.float64()) if lead is None else lead[:, 0],
        "sample": samples,
    }
    for place, (record, values) in enumerate(statistics.items()):
        if place or record.combine:
            columns[STATISTICS + record.name] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    columns |= {PART + name: values for name, values in parts.items()}
    return pa.table(columns)


def _chosen(data: Examples, rows: pa.Table, replies: list[str], scoring: Scoring) -> dict[str, list[Any]]:
    """Each query's choice, empty if its reply names none, and the probabilities of its choices."""
    predictions = []
    spreads = []
    scored = zip(rows["log_probabilities"].to_pylist(), rows["choice_lengths"].to_pylist(), strict=True)
    for choices, reply, (sums, lengths) in zip(data.query_choices, replies, scored, strict=True):
        if sums:
            scores = np.divide(sums, lengths if scoring.per_token else 1)
            predictions.append(choices[scores.argmax()])
            spreads.append(probabilities(choices, scores.tolist()))
        else:
            predictions.append(choice_in(reply, choices))
            spreads.append({predictions[-1]: 1.0})
    return {"predictions": predictions, "probabilities": spreads}


def _texts(column: pa.ChunkedArray) -> list[str]:
    """Of a list of answers, the first."""
    return [value if isinstance(value, str) else "".join(value[:1]) for value in column.to_pylist()]


def _by_part(statistics: dict[Metric, Any], parts: dict[str, list[str]], queries: pa.Table) -> dict[str, float]:
    """The leading metric, for MLflow: by answer type where the dataset has one, and by the breakdown."""
    if not statistics:
        return {}
    metric, values = next(iter(statistics.items()))
    rows: dict[str, list[int]] = {}
    if COLUMN + "answer_type" in queries.column_names:
        rows |= positions_of(queries[COLUMN + "answer_type"].to_pylist())
    for name, column in parts.items():
        rows |= positions_of(f"{name}={value}" for value in column)
    found = {label: metric.total(values[rows[label]]) for label in sorted(rows) if label}
    return {label: score for label, score in found.items() if not math.isnan(score)}
