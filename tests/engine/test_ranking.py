"""Choices' log-probabilities, against one plain forward pass for each."""

import pytest
import torch

from mmices.errors import InputError
from mmices.grouping import in_order
from mmices.prompts.prompt import Protocol
from tests.chat_models import ON_FAST_ENGINE, write_parrot
from tests.goldens import CASES, NAMES, model_of, prompt, reference_engine, runner_of, spec

CHOICES = ("sea", "sea lion", "red", "s", " (b)", "<image>", "red shapes in the sky")
SOME = [case for case in CASES if case["task"] == "vqa" and len(case["demos"]) <= 4][:4]
# Without a space or a colon before the answer, its first token can merge with the prompt's last.
MERGING = {"choice": {"example": "{image}{question} circle{answer}\n"}}


def asking(case, choices=CHOICES):
    return prompt(case)._replace(task="choice", protocol=Protocol(ranks=True), choices=choices)


def ranked(engine, model, prompts):
    requests = list(map(model.request, prompts))
    found = in_order(engine.generate(requests, model.prompter.encode(requests), model.prompter.decoding(True)))
    return [value for generation in found for value in generation.of_choices]


def compare(entry, prompts, tolerance=1e-4):
    runner = runner_of(entry)
    ours = ranked(runner.engine, runner.model, prompts)
    assert len(ours) == sum(len(one.choices) for one in prompts)
    assert ours == pytest.approx(ranked(reference_engine(runner.model), runner.model, prompts), abs=tolerance)
    return runner


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] if name.startswith("of") else []) for name in NAMES]
)
def test_flamingos(name, request):
    if name.startswith("of"):
        request.getfixturevalue("reference_environment")
    prompts = [asking(case, CHOICES[number:]) for number, case in enumerate(SOME)]
    compare(spec(name), prompts)
    runner = compare(spec(name, template=MERGING), prompts[:2])
    asked = runner.model.request(prompts[0])
    with_choices, without = runner.prompter.encode([asked, asked._replace(continuations=())])
    assert len(with_choices) < len(without), "no choice merged with the prompt"


@pytest.mark.parametrize("kind", ON_FAST_ENGINE)
def test_chat_models(chat_models, kind):
    entry = {
        "family": "transformers",
        "path": str(chat_models(kind)),
        "dtype": "float32",
        "instruction": {"choice": ""},
    }
    compare(entry, [asking(case, CHOICES[number:]) for number, case in enumerate(SOME)])


def test_choices_after_a_trunk_and_in_small_batches():
    runner = runner_of(spec("of4b"))
    long = max((case for case in CASES if case["task"] == "vqa"), key=lambda case: len(case["demos"]))
    prompts = [asking(long)._replace(query=asking(case).query) for case in SOME]
    asked = [runner.model.request(one._replace(demonstrations=one.demonstrations[:4] * 4)) for one in prompts]
    together = [value for one in runner.generate(asked, budget=400) for value in one.of_choices]
    assert together == pytest.approx(
        [value for one in asked for value in runner.generate([one])[0].of_choices], abs=1e-4
    )


def test_a_choice_can_beat_the_one_that_it_begins_with(tmp_path):
    runner = runner_of(write_parrot(tmp_path / "parrot", ["sea", " lion"]))
    [found] = runner.generate([runner.model.request(asking(SOME[0], ("sea", "sea lion", "cat")))])
    assert found.of_choices[1] > found.of_choices[0] > found.of_choices[2]


@pytest.mark.parametrize(
    ("name", "text"), [("of4b", "red<|endofchunk|>"), ("idefics", " red\n"), ("llava", "red<end_of_utterance>")]
)
def test_a_choice_is_written_as_in_a_demonstration(chat_models, name, text):
    model = model_of(spec(name) if name in NAMES else {"family": "transformers", "path": str(chat_models(name))})
    asked = asking(SOME[0], ("red", "blue"))
    request = model.request(asked)
    assert request.continuations[0] == text
    shown = asked._replace(demonstrations=(*asked.demonstrations, asked.query._replace(answer="red")))
    assert model.request(shown).text.startswith(request.text + text)


def test_a_model_that_thinks_cannot_rank(tmp_path):
    template = "{% for m in messages %}{{ m['content'][-1]['text'] }};{% endfor %}"
    template += "{% if add_generation_prompt %}<think>{% endif %}"
    with pytest.raises(InputError, match="answer_by: generation"):
        model_of(write_parrot(tmp_path / "parrot", ["a"], template)).request(asking(SOME[0]))


@pytest.mark.slow
@pytest.mark.parametrize("template", [{}, MERGING], ids=["chat", "merging"])
def test_smolvlm_against_its_own_processor_and_forward_pass(template):
    path = "HuggingFaceTB/SmolVLM-256M-Instruct"
    runner = runner_of({"family": "transformers", "path": path, "dtype": "float32", "template": template})
    one_shot = asking(next(case for case in SOME if case["demos"]), ("sea", "sea lion", "s"))
    request = runner.model.request(
        one_shot._replace(demonstrations=one_shot.demonstrations[:1] if not template else ())
    )
    [found] = runner.generate([request])

    plain = reference_engine(runner.model)
    alone = plain.inputs([request])["input_ids"][0].tolist()
    wholes = [plain.inputs([request._replace(text=request.text + text)]) for text in request.continuations]
    merges = any(whole["input_ids"][0, : len(alone)].tolist() != alone for whole in wholes)
    assert merges == bool(template)
    start = len(alone) - merges
    for ours, whole in zip(found.of_choices, wholes, strict=True):
        with torch.inference_mode():
            logits = plain.network(**whole).logits[0, start - 1 : -1]
        theirs = logits.log_softmax(-1).gather(1, whole["input_ids"][0, start:, None]).sum().item()
        assert ours == pytest.approx(theirs, abs=1e-4)
