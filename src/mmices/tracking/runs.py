"""What an MLflow run holds: one for each cell, and one for each curve of score against shots."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from mmices.files import digest
from mmices.reporting.entries import Result, order_of
from mmices.reporting.sheets import markdown_text
from mmices.reporting.target_results import Entry
from mmices.results import read_result


@dataclass(frozen=True)
class Run:
    name: str
    params: dict[str, Any]
    metrics: list[tuple[str, float, int]]  # name, value, step
    tags: dict[str, str]
    dataset: tuple[str, str] | None = None  # name and digest
    note: str = ""
    content: str = ""  # a digest of the predictions

    @cached_property
    def key(self) -> str:
        """Equal for equal results, however often and by whichever code they were computed."""
        metrics = [metric for metric in self.metrics if metric[0] != "prompts_per_second"]
        return digest(self.name, self.params, metrics, self.tags.get("weights"), self.dataset, self.content)


def _cell_params(facts: dict[str, Any]) -> dict[str, Any]:
    cell = dict(facts["cell"])
    view = cell.pop("view")
    is_subset = bool(view["max_queries"] or view["max_support"])
    del cell["per_shot"], cell["draft_method"]  # which follow from the dataset and the method
    return view | cell | {"order": order_of(facts), "metric": facts["metric"], "subset": is_subset}


def _identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name)[:100]


def _numbers(facts: dict[str, Any]) -> dict[str, float]:
    """Parameters are text in MLflow, so numbers are metrics as well, where they sort and compare as numbers."""
    queries = facts["data"]["queries"]
    numbers = {key: facts["cell"][key] for key in ("shots", "k", "seed", "draft_shots")}
    numbers["queries"] = queries
    for key in ("score", "copied", "copied_last", "empty", "dropped", "changed", "truncated"):
        numbers[key] = facts[key]
    for key in ("unmatched", "refused"):  # which most cells cannot have
        numbers[key] = facts[key] or None
    further = [*islice(facts["metrics"].items(), 1, None), *islice(facts["by_type"].items(), 100)]
    numbers |= {f"score_{_identifier(name)}": value for name, value in further}
    numbers["prompts_per_second"] = queries / facts["seconds"] if facts["seconds"] else None
    return {name: float(value) for name, value in numbers.items() if value is not None}


def _tags(facts: dict[str, Any]) -> dict[str, str]:
    run = facts["run"]
    versions = run.get("libraries", {}) | {"mmices": run["mmices"], "code": run["code"]}
    tags = {f"version.{name}": version for name, version in versions.items()}
    tags |= {key: run[key] for key in ("device", "weights") if key in run}
    tags["degenerate"] = "true" if facts["warning"] else "false"
    return tags


def _note(table: pa.Table, warning: str | None) -> str:
    """Some predictions, in Markdown."""
    lines = [f"**Degenerate output:** {markdown_text(warning[:300])}", ""] if warning else []
    lines += ["| Query | Question | Expected | Prediction | Score |", "|---|---|---|---|--:|"]
    for row in table.filter(table["sample"].is_valid()).slice(0, 8).to_pylist():
        expected = "".join(row["sample"]["answers"][:1])
        texts = row["query_id"], row["sample"]["question"], expected, row["prediction"]
        score = "" if row["score"] is None else f"{row['score']:.0f}"
        lines.append("| " + " | ".join([*(markdown_text(text[:60]) for text in texts), score]) + " |")
    return "\n".join(lines)


def cell_run(scores: Path) -> Run:
    table, facts = read_result(scores, ["query_id", "prediction", "score", "sample"])
    params = _cell_params(facts)
    params |= {key: facts["run"].get(key) for key in ("engine", "dtype")}
    params |= {key: facts["run"]["model"].get(key) for key in ("family", "beams")}
    return Run(
        facts["name"],
        params,
        [(name, value, 0) for name, value in _numbers(facts).items()],
        _tags(facts),
        dataset=(facts["cell"]["view"]["dataset"], facts["data"]["digest"]),
        note=_note(table, facts["warning"]),
        content=digest(table["prediction"].to_pylist()),
    )


def curve_run(entries: list[Entry]) -> Run:
    """One method's mean score, with the shot count as the step."""
    results = sorted(map(Result, entries), key=lambda result: result.label.shots)
    last = results[-1]
    params = _cell_params(last.facts[0]) | {
        "shots": ",".join(str(one.label.shots) for one in results),
        "seed": None,
        "seeds": len(last.facts),
    }
    return Run(
        last.label.name.removesuffix(f" {last.label.shots}-shot"),
        params,
        [("score", one.mean, one.label.shots) for one in results if one.metric],
        {},
    )
