"""The scoring stage: from a cell's raw generations to its per-query scores and their summary."""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pyarrow as pa
import pyarrow.compute as pc

from mmices.config.datasets import Metric
from mmices.datasets.examples import Examples
from mmices.errors import InputError
from mmices.metrics.diagnostics import copy_rates, degenerate
from mmices.metrics.scorers import Scorer, Scoring, default_metric, scorer
from mmices.results import read_result, write_result
from mmices.tasks import cut


def query_scorer(examples: Examples, scoring: Scoring, rows: list[int] | None = None) -> tuple[Metric, Scorer]:
    """For all queries, or for some rows of them."""
    queries = examples.queries
    metric = scoring.metric or default_metric(examples.task, queries["answers"].to_pylist())
    queries = queries if rows is None else queries.take(rows)
    places = [f"query '{name}'" for name in queries["id"].to_pylist()]
    return metric, scorer(metric, queries["answers"].to_pylist(), places, scoring.downloads)


def check_scoring(examples: Path, scoring: Scoring) -> None:
    query_scorer(Examples(examples), scoring)


def score_cells(examples: Path, scoring: Scoring, generations: list[Path], outputs: list[Path]) -> None:
    data = Examples(examples)
    metric, score = query_scorer(data, scoring)
    queries = data.queries
    answers, kinds = queries["answers"].to_pylist(), queries["kind"].to_pylist()
    for source, output in zip(generations, outputs, strict=True):
        table, facts = read_result(source)
        if not table["query_id"].equals(queries["id"]):
            raise InputError(f"{source} does not have exactly one prediction for each query. Delete it and run again.")
        raw = table["generation"].to_pylist()
        # A baseline's answer is whole as it is; only a model runs on.
        predictions = raw if facts["run"]["engine"] == "baseline" else [cut(text, data.task) for text in raw]
        scores = score(predictions)
        by_kind = defaultdict(list)
        for kind, value in zip(kinds, scores, strict=True):
            by_kind[kind].append(value)
        copied, copied_last = copy_rates(predictions, table["demo_answers"].to_pylist())
        shown = len(pc.list_flatten(table["demo_ids"]))
        facts |= {
            "generations": source.name,
            "metric": metric,
            "score": fmean(scores),
            "by_type": {kind: fmean(values) for kind, values in sorted(by_kind.items()) if kind},
            "empty": predictions.count(""),
            "copied": copied,
            "copied_last": copied_last,
            "dropped": pc.sum(table["dropped"]).as_py(),
            "changed": 100 * pc.sum(table["changed"]).as_py() / max(1, shown),
            "warning": degenerate(predictions, raw, answers),
        }
        if facts["warning"]:
            print(f"Warning: {facts['name']}: {facts['warning']}", file=sys.stderr)
        sampled = [
            {"question": question, "answers": given} if flag else None
            for question, given, flag in zip(
                queries["question"].to_pylist(), answers, queries["sampled"].to_pylist(), strict=True
            )
        ]
        columns = {"query_id": queries["id"], "image": queries["image_row"], "prediction": predictions, "score": scores}
        write_result(output, pa.table(columns | {"sample": sampled}), facts)
