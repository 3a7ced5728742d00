"""`verify`: both engines on a sample of real prompts, with the user's own weights."""

import gc
import json
import tempfile
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from typing import Any, cast

import torch

from mmices.backends.backend import backend_for
from mmices.backends.engines.engine import Engine
from mmices.engine.sequence import Generation
from mmices.files import read_record, write_text
from mmices.grouping import in_order
from mmices.inference.sampling import read_sample
from mmices.metrics.scoring import Scoring
from mmices.models.model import Model
from mmices.prompts.prompt import Prompt
from mmices.store.precision import with_pinned_precision


@dataclass(frozen=True)
class Tolerance:
    """What rounding explains: a gap in the answer's log-probability per token, and a share of changed answers."""

    gap: float
    different: float


TOLERANCES = {"float32": Tolerance(1e-3, 0.05), "float16": Tolerance(0.02, 0.2), "bfloat16": Tolerance(0.06, 0.4)}


def _timed(model: Model, engine_name: str, prompts: list[Prompt]) -> tuple[list[Generation], float]:
    """With a cold image cache."""
    prompter = model.prompter
    requests, tokens, _ = zip(*map(prompter.fit, prompts), strict=True)
    beams = max(2, model.options.beams)  # greedy `generate` reports no log-probability to compare
    with tempfile.TemporaryDirectory() as images:
        engine = cast(Engine, backend_for(model.options, engine_name).open(model, Path(images)))
        list(engine.generate_all(requests[:1], tokens[:1], beams))  # loads the model, which is not what is timed
        start = time.perf_counter()
        return in_order(batch for _, batch in engine.generate_all(requests, tokens, beams)), time.perf_counter() - start


def _fastest(model: Model) -> str:
    return model.with_options(engine="fast").engine if model.options.engine == "reference" else model.engine


def _answer(model: Model, prompt: Prompt, generation: Generation) -> str:
    if scores := generation.of_choices:
        return prompt.choices[scores.index(max(scores))]
    return model.reply_rule(prompt.task, prompt.protocol).clean(model.prompter.decode(generation.tokens)).answer


def compare_engines(model: Model, prompts: list[Prompt]) -> tuple[dict[str, Any], list[list[str]]]:
    """The findings, and each engine's answers."""
    fast, fast_seconds = _timed(model, _fastest(model), prompts)
    gc.collect()
    torch.cuda.empty_cache()
    reference, reference_seconds = _timed(model, "reference", prompts)

    dtype = Engine.dtype_for(model)
    pairs = list(zip(fast, reference, strict=True))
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
        [_answer(model, prompt, one) for one, prompt in zip(side, prompts, strict=True)] for side in (fast, reference)
    ]
    findings = {
        "passed": passed,
        "prompts": len(prompts),
        "engine": _fastest(model),
        "dtype": dtype,
        "equal_answers": 100 * fmean(ours == theirs for ours, theirs in zip(*texts, strict=True)),
        "equal_tokens": 100 * fmean(same),
        "median_log_probability_gap": median(gaps),
        "speed_ratio": reference_seconds / fast_seconds,
        "differences": [
            {"query_id": prompt.query.id, "fast": ours, "reference": theirs}
            for prompt, ours, theirs in zip(prompts, *texts, strict=True)
            if ours != theirs
        ],
    }
    return findings, texts


def verify(prompts: Path, findings: Path) -> None:
    """A failure is a finding, not a failed job, since Snakemake would delete the file that shows it."""
    sample = read_sample(prompts)
    model = with_pinned_precision(Model.load(sample.model))
    if _fastest(model) == "reference":
        nothing = (
            f"{model.name}: nothing to compare, since only the reference engine supports {model.obstacle('fast')}."
        )
        write_text(findings, json.dumps({"passed": True, "summary": nothing}) + "\n")
        return
    found, texts = compare_engines(model, sample.prompts)
    sides = [iter(side) for side in texts]
    found["score_gaps"] = {}
    for dataset in sample.datasets:
        assert dataset.metric
        ids = [prompt.query.id for prompt in dataset.prompts]
        ours, theirs = (list(islice(side, len(ids))) for side in sides)
        for metric, score in read_record(dataset.metric, Scoring).scorers(ids, dataset.answers)[:1]:
            if metric.reads != "probabilities" and metric.combine is None:
                found["score_gaps"][dataset.name] = fmean(score(ours)) - fmean(score(theirs))
    found["summary"] = _summary(model.name, found)
    if not found["passed"]:
        sharper = "" if found["dtype"] == "float32" else " With dtype: float32 the test is sharper."
        found["summary"] += f" The answers that differ are in {findings}.{sharper}"
    write_text(findings, json.dumps(found, indent=2) + "\n")


def _summary(model: str, found: dict[str, Any]) -> str:
    score_gaps = ", ".join(f"{gap:+.2f} on {view}" for view, gap in found["score_gaps"].items())
    return (
        f"{model}: the engines {'agree' if found['passed'] else 'differ by more than rounding can explain'}. "
        f"On {found['prompts']} prompts in {found['dtype']}, "
        f"{found['equal_answers']:.0f}% of the answers are equal; "
        f"the score gap is {score_gaps or 'unknown'}; "
        f"log-probabilities differ by {found['median_log_probability_gap']:.1e} a token at the median; "
        f"the {found['engine']} engine is {found['speed_ratio']:.1f} times as fast."
    )
