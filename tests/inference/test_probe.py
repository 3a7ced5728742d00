"""The probe against transformers' IDEFICS with eager attention, and its plain properties on OpenFlamingo."""

import pytest
import torch
from torch.nn.functional import cosine_similarity

from mmices.inference.probe import similarities
from tests.goldens import CASES, golden, prompt, reference_engine

STANDARD = [prompt(case) for case in CASES if case["mode"] == "standard" and case["task"] == "vqa"]


@torch.no_grad()
def test_similarities_equal_those_of_plain_attention():
    runner, asked = golden("idefics"), STANDARD[1]
    request, judge = runner.prompter.request(asked), reference_engine(runner.model)
    [generated] = runner.tokens([request], beams=1, stops=runner.prompter.decoding(experiment=True).stops)
    inputs, model, seen = judge.inputs([request]), judge.network, {}
    model.set_attn_implementation("eager")
    model.model.layers[-1].register_forward_hook(lambda _, __, output: seen.update(hidden=output[0, -1]))
    model.model.layers[-1].self_attn.register_forward_hook(
        lambda _, __, output: seen.update(weights=output[1][0, :, -1].mean(0))
    )
    latents = model.model.perceiver_resampler(model.model.vision_model(inputs["pixel_values"][0]).last_hidden_state)

    def observe(step, hidden):
        ids = torch.cat([inputs["input_ids"], torch.tensor([generated[:step]], dtype=torch.long)], dim=1)
        mask = inputs["image_attention_mask"]
        shown = latents.clone()
        shown[hidden] = 0
        with model.model.perceiver_resampler.register_forward_hook(lambda *_: shown):
            model(
                input_ids=ids,
                pixel_values=inputs["pixel_values"],
                image_attention_mask=torch.cat([mask, mask[:, -1:].expand(-1, step, -1)], dim=1),
            )
        return dict(seen)

    steps = [[observe(step, hidden) for hidden in (slice(0), slice(-1), -1)] for step in range(len(generated))]
    theirs = torch.tensor(
        [
            [[cosine_similarity(run[0][key], other[key], dim=0) for other in run[1:]] for key in ("hidden", "weights")]
            for run in steps
        ]
    )
    torch.testing.assert_close(similarities(runner.engine, STANDARD)[1], theirs.mean(0), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["of3b", "of4b"])
def test_hiding_nothing_changes_nothing(name):
    found = similarities(golden(name).engine, [STANDARD[0]._replace(demonstrations=()), STANDARD[0]])
    assert found[0, :, 0].tolist() == pytest.approx([1, 1], abs=1e-5)
    assert (found[0, :, 1] < 0.9999).all()
    assert (found[1] < 0.99999).all()
