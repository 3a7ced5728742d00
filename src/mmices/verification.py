"""`verify`: both engines on a sample of real prompts, with the user's own weights."""

import gc
import json
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch

from mmices.datasets.examples import Examples
from mmices.draws import lot
from mmices.engine.run import in_order
from mmices.engine.sequence import Generation
from mmices.errors import InputError
from mmices.files import write_text
from mmices.hardware import dtype_name
from mmices.inference.engines import Engine, FastEngine, dtype_of, reference_engine
from mmices.inference.work import Assignment, Subject
from mmices.metrics.scorers import Scoring
from mmices.metrics.stage import query_scorer
from mmices.models.families import Family
from mmices.prompts.files import read_prompt
from mmices.prompts.prompt import Prompt
from mmices.tasks import cut


@dataclass(frozen=True)
class Tolerance:
    """What rounding explains: a gap in the answer's log-probability per token, and a share of changed answers."""

    gap: float
    different: float


TOLERANCES = {"float32": Tolerance(1e-3, 0.05), "float16": Tolerance(0.02, 0.2), "bfloat16": Tolerance(0.06, 0.4)}


def _timed(engine: Engine, family: Family, prompts: list[tuple[Prompt, bool]]) -> tuple[list[Generation], float]:
    prompter = family.prompter
    requests, tokens, _ = zip(*(prompter.fit(*prompt) for prompt in prompts), strict=True)
    # Greedy `generate` reports no log-probability to compare.
    decoding = replace(prompter.decoding(experiment=True), beams=max(2, family.model.beams))
    in_order(engine.generate(requests[:1], tokens[:1], decoding))  # loads the model, which is not what is timed
    start = time.perf_counter()
    return in_order(engine.generate(requests, tokens, decoding)), time.perf_counter() - start


def compare_engines(family: Family, prompts: list[tuple[Prompt, bool]]) -> tuple[dict[str, Any], list[list[str]]]:
    """The findings, and each engine's answers."""
    with tempfile.TemporaryDirectory() as images:
        fast, fast_seconds = _timed(FastEngine(family, Path(images)), family, prompts)
    gc.collect()
    torch.cuda.empty_cache()
    reference, reference_seconds = _timed(reference_engine(family), family, prompts)

    dtype, pairs = dtype_name(dtype_of(family)), list(zip(fast, reference, strict=True))
    gaps = [abs(ours.log_probability - theirs.log_probability) / len(theirs.tokens) for ours, theirs in pairs]
    same = [ours.tokens == theirs.tokens for ours, theirs in pairs]
    tolerance = TOLERANCES[dtype]
    # A near tie may tip either way, but equal tokens must have had equal probabilities.
    worst = max((gap for gap, equal in zip(gaps, same, strict=True) if equal), default=0.0)
    passed = (
        median(gaps) <= tolerance.gap
        and worst <= 10 * tolerance.gap
        and same.count(False) <= max(1, tolerance.different * len(same))
    )
    texts = [
        [cut(family.prompter.decode(one.tokens), prompt.task) for one, (prompt, _) in zip(side, prompts, strict=True)]
        for side in (fast, reference)
    ]
    findings = {
        "passed": passed,
        "prompts": len(prompts),
        "dtype": dtype,
        "equal_answers": 100 * fmean(ours == theirs for ours, theirs in zip(*texts, strict=True)),
        "equal_tokens": 100 * fmean(same),
        "median_log_probability_gap": median(gaps),
        "speed_ratio": reference_seconds / fast_seconds,
        "differences": [
            {"query_id": prompt.query.id, "fast": ours, "reference": theirs}
            for (prompt, _), ours, theirs in zip(prompts, *texts, strict=True)
            if ours != theirs
        ],
    }
    return findings, texts


def verify(
    subject: Subject, assignments: list[Assignment], scorings: list[Scoring], prompts: int, output: Path
) -> None:
    family = subject.family()
    if family.obstacle:
        nothing = f"{subject.name}: nothing to compare, since only the reference engine supports {family.obstacle}."
        write_text(output, json.dumps({"summary": nothing}) + "\n")
        return
    data = [Examples(assignment.examples) for assignment in assignments]
    chosen, rows = [], defaultdict(list)
    for draw in range(max(prompts, 2 * len(assignments))):  # CIDEr needs two queries
        view = draw % len(assignments)
        wanted = assignments[view].prompts[lot("verify", "cell", draw) % len(assignments[view].prompts)]
        rows[view].append(lot("verify", "query", draw) % data[view].query_count)
        chosen.append((read_prompt(data[view], wanted, rows[view][-1]), wanted.best_first))
    findings, texts = compare_engines(family, chosen)
    findings["score_gaps"] = {}
    for view, assignment in enumerate(assignments):
        score = query_scorer(data[view], scorings[view], rows[view])[1]
        ours, theirs = (fmean(score(side[view :: len(assignments)])) for side in texts)
        findings["score_gaps"][assignment.cells[0].view.name] = ours - theirs
    findings["summary"] = (
        f"{subject.name}: the engines {'agree' if findings['passed'] else 'differ by more than rounding can explain'}. "
        f"On {findings['prompts']} prompts in {findings['dtype']}, "
        f"{findings['equal_answers']:.0f}% of the answers are equal; "
        f"the score gap is {', '.join(f'{gap:+.2f} on {view}' for view, gap in findings['score_gaps'].items())}; "
        f"log-probabilities differ by {findings['median_log_probability_gap']:.1e} a token at the median; "
        f"the fast engine is {findings['speed_ratio']:.1f} times as fast."
    )
    write_text(output, json.dumps(findings, indent=2) + "\n")
    if not findings["passed"]:
        sharper = "" if findings["dtype"] == "float32" else " With dtype: float32 the test is sharper."
        raise InputError(f"{findings['summary']} The answers that differ are in {output}.{sharper}")
