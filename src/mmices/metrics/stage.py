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
from mmices.inference.shards import read_cell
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
    runs_on: bool,
    generations: Path,
    scores: Path,
) -> None:
    """`answers` is the fingerprint by which the shards know the cell.

    `ranked` says whether its demonstrations have a best one. A control's answer never `runs_on`.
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
    generated = {name: rows[name] for name in ("generation", "dropped", "sample")}
    write_result(generations, pa.table({"query_id": queries["id"], **generated, **shown}), facts)

    scoring = read_record(metric, Scoring)
    references = queries["answers"].to_pylist()
    raw = rows["generation"].to_pylist()
    predictions = list(map(data.task.cut, raw)) if runs_on else raw
    values = scoring.scorer(queries["id"].to_pylist(), references)(predictions)
    copied, copied_last = copy_rates(predictions, shown["demo_answers"].to_pylist())
    facts |= {
        "generations": generations.name,
        "metric": scoring.metric,
        "score": fmean(values),
        "by_type": _means_by(queries["kind"].to_pylist(), values),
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
    columns = {"query_id": queries["id"], "image": queries["image_row"], "prediction": predictions, "score": values}
    write_result(scores, pa.table(columns | {"sample": samples}), facts)


def _means_by(kinds: Sequence[str], values: Sequence[float]) -> dict[str, float]:
    by_kind = defaultdict(list)
    for kind, value in zip(kinds, values, strict=True):
        by_kind[kind].append(value)
    return {kind: fmean(by_kind[kind]) for kind in sorted(by_kind) if kind}
