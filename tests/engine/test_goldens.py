"""The fast engine against what the original implementations computed."""

import random

import pytest
import torch
from safetensors.torch import load_file

from tests.goldens import CASES, GOLDENS, NAMES, expected, golden, picture, requests, runner_of, spec

pytestmark = pytest.mark.parametrize("name", NAMES)


def test_prompts_tokenise_as_the_original(name):
    asked = requests(golden(name).model)
    for case, request, tokens, wanted in zip(
        CASES, asked, golden(name).prompter.encode(asked), expected(name), strict=True
    ):
        assert tokens.ids.tolist() == wanted["input_ids"]
        if "attended_image" in wanted:
            assert tokens.images.tolist() == wanted["attended_image"]
        else:
            assert request.text == case["prompt"]


def test_image_latents(name):
    pictures = [picture(f"{number}.png") for number in ("00", "01", "10")]
    golden(name).engine.encode_images(pictures)
    ours = torch.stack([golden(name).engine.images[one.key] for one in pictures])
    theirs = load_file(GOLDENS / name / "tensors.safetensors")["perceiver_latents"]
    torch.testing.assert_close(ours, theirs.reshape(ours.shape), atol=1e-4, rtol=0)


@pytest.mark.parametrize("together", [True, False])
def test_logits(name, together):
    runner, stored = golden(name), load_file(GOLDENS / name / "tensors.safetensors")
    asked = requests(runner.model)
    ours = runner.logits(asked) if together else torch.cat([runner.logits([one]) for one in asked])
    torch.testing.assert_close(ours, torch.stack([stored[f"logits/{case['id']}"] for case in CASES]), atol=5e-4, rtol=0)


@pytest.mark.parametrize(
    ("budget", "seed"), [(None, 0), (1, 1), (700, 2)], ids=["together", "row-by-row", "small-batches"]
)
def test_beam_search_in_any_order(name, budget, seed):
    runner, order = golden(name), random.Random(seed).sample(range(len(CASES)), len(CASES))
    asked, wanted = requests(runner.model), expected(name)
    for index, generation in zip(order, runner.generate([asked[index] for index in order], budget), strict=True):
        assert list(generation.tokens) == wanted[index]["beam"]["tokens"]
        assert runner.prompter.decode(generation.tokens) == wanted[index]["beam"]["text"]
        assert generation.log_probability == pytest.approx(wanted[index]["beam"]["score"], abs=5e-4)


def test_each_prompt_alone(name):
    runner = golden(name)
    assert [runner.tokens([one])[0] for one in requests(runner.model)] == [
        case["beam"]["tokens"] for case in expected(name)
    ]


def test_greedy(name):
    assert golden(name).tokens(requests(golden(name).model), beams=1) == [
        case["greedy"]["tokens"] for case in expected(name)
    ]


def test_bfloat16_stays_near_float32(name):
    asked = requests(golden(name).model)
    exact, rounded = golden(name).logits(asked), runner_of(spec(name, dtype="bfloat16")).logits(asked)
    assert rounded.dtype == torch.bfloat16
    assert (rounded - exact).abs().mean() < 0.05 * exact.std()
