"""The scoring stage: from a batch's shards to one cell's generations, its per-query scores and their summary."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import pyarrow as pa
import pyarrow.compute as pc

from mmices.cells import Cell
from mmices.datasets.examples import Examples
from mmices.files import read_record
from mmices.inference.shards import read_cell, replies_in
from mmices.metrics.diagnostics import copy_rates, degenerate
from mmices.metrics.scoring import Scoring
from mmices.prompts.files import demonstrations_shown
from mmices.prompts.order import PromptSet
from mmices.results import write_result


def score_cell(
    examples: Path,
    metric: Path,
    shards: list[Path],
    cell: Cell,
    answers: str,
    prompt_set: PromptSet,
    ranked: bool,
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
        "data": data.facts,
        "run": run,
        "seconds": pc.sum(rows["seconds"]).as_py(),
    }
    replies = replies_in(rows, run)
    # Running on to the limit after the turn had ended cuts nothing off.
    truncated = [
        at_limit and not reply.is_over for at_limit, reply in zip(rows["truncated"].to_pylist(), replies, strict=True)
    ]
    generated = {name: rows[name] for name in ("generation", "dropped", "sample")} | {"truncated": truncated}
    write_result(generations, pa.table({"query_id": queries["id"], **generated, **shown}), facts)

    scoring = read_record(metric, Scoring)
    references = queries["answers"].to_pylist()
    raw = rows["generation"].to_pylist()
    predictions = [reply.answer for reply in replies]
    scorer = scoring.scorer(queries["id"].to_pylist(), references)
    values = scorer(predictions) if scorer else []
    copied, copied_last = copy_rates(predictions, shown["demo_answers"].to_pylist())
    facts |= {
        "generations": generations.name,
        "metric": scoring.metric,
        "score": fmean(values) if values else None,
        "by_type": _means_by(queries["kind"].to_pylist(), values) if values else {},
        "truncated": sum(truncated),
        "empty": predictions.count(""),
        "copied": copied,
        "copied_last": copied_last,
        "dropped": pc.sum(rows["dropped"]).as_py(),
        "changed": 100 * pc.sum(shown["changed"]).as_py() / max(1, len(shown["demo_ids"].values)),
        "warning": degenerate(predictions, raw, references),
    }
    if facts["warning"]:
        print(f"Warning: {cell.name}: {facts['warning']}", file=sys.stderr)
    samples = [
        {"question": query["question"], "answers": query["answers"]} if query["sampled"] else None
        for query in queries.select(["question", "answers", "sampled"]).to_pylist()
    ]
    score_column = pa.array(values, pa.float64()) if values else pa.nulls(len(predictions), pa.float64())
    columns = {
        "query_id": queries["id"],
        "image": queries["image_row"],
        "prediction": predictions,
        "score": score_column,
    }
    write_result(scores, pa.table(columns | {"sample": samples}), facts)


def _means_by(kinds: Sequence[str], values: Sequence[float]) -> dict[str, float]:
    by_kind = defaultdict(list)
    for kind, value in zip(kinds, values, strict=True):
        by_kind[kind].append(value)
    return {kind: fmean(by_kind[kind]) for kind in sorted(by_kind) if kind}
