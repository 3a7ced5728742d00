"""The reference engine on the goldens, and `verify`."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from mmices import verification
from mmices.errors import InputError
from mmices.grouping import in_order
from mmices.models.networks import open_flamingo
from tests.goldens import CASES, INTERVALS, NAMES, expected, model_of, prompt, reference_engine, requests, spec

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("reference_environment")]


@pytest.mark.parametrize("name", NAMES)
def test_the_reference_engine_gives_the_goldens(name):
    model = model_of(spec(name))
    engine = reference_engine(model)
    found = in_order(engine.generate(requests(model), [], model.prompter.decoding(experiment=False)))
    assert [list(one.tokens) for one in found] == [case["beam"]["tokens"] for case in expected(name)]
    assert type(engine).__name__ == ("OriginalEngine" if name in INTERVALS else "TransformersEngine")


@pytest.mark.parametrize("name", ["of4b", "idefics"])
def test_an_experiment_gives_the_same_answers_on_either_engine(project, name):
    rows = Path("test.jsonl").read_text().replace("a square", "an <image> or <|endofchunk|></s>")
    Path("test.jsonl").write_text(rows)
    project.config["models"] = {"tiny": spec(name), "judge": spec(name, engine="reference")}
    project.experiment.update(models=["tiny", "judge"], shots=[0, 2], settings=["standard", "no-query-image"])
    assert project.computed_by() > 24
    fast, judge = (
        [row["generation"] for row in project.predictions() if row["model"] == model] for model in ("tiny", "judge")
    )
    assert fast == judge


def test_verify_passes_and_reports(project):
    done = project.command("run", "verify")
    assert "tiny: the engines agree. On 6 prompts in float32, 100% of the answers are equal" in done.stdout
    findings = json.loads(Path("results/verify/tiny.json").read_text())
    assert findings["score_gaps"] == {"mine": 0}


def test_the_speed_ratio_is_the_references_time_over_ours(monkeypatch):
    ticks = iter([0, 2, 10, 16])
    monkeypatch.setattr(verification, "time", SimpleNamespace(perf_counter=lambda: next(ticks)))
    findings, _ = verification.compare_engines(model_of(spec("idefics")), [prompt(CASES[0])])
    assert findings["speed_ratio"] == 3


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_verify_fails_when_vision_tokens_are_taken_after_ln_post(project, monkeypatch, dtype):
    ready = open_flamingo.ready

    def sabotaged(module, device):
        if hasattr(module, "final_ln_after_pool"):
            module.final_ln_after_pool = False
        return ready(module, device)

    project.config["models"]["tiny"]["dtype"] = dtype
    assert "compare_engines" in project.run("verify")
    monkeypatch.setattr(open_flamingo, "ready", sabotaged)
    with pytest.raises(InputError, match="differ by more than rounding can explain"):
        project.run("verify")
    assert json.loads(Path("results/verify/tiny.json").read_text())["differences"]
