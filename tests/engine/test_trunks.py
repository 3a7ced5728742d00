"""Long shared prefixes, against each prompt alone."""

import random

import pytest
import torch

from mmices.engine import attention, kernels, run
from mmices.engine.trunk import Trunk, groups
from mmices.inference import stage
from mmices.prompts.prompt import Request
from tests.chat_models import ON_FAST_ENGINE
from tests.goldens import NAMES as MODELS
from tests.goldens import golden, model_of, picture, runner_of
from tests.project import write_dataset

NAMES = ["00.png", "01.png", "02.png"]


def fixed_prompts(seed, shots=(20, 44), queries=4):
    """Fewer shots are a prefix of more. One prompt is a prefix of another, and one stands twice."""
    rng = random.Random(seed)
    shown = [(f"<image>Is this a square? {rng.choice(['yes', 'red'])}\n", rng.choice(NAMES)) for _ in range(max(shots))]
    asked = [(f"<image>Question:{' a' * number}", NAMES[number % 3]) for number in range(queries)]
    prompts = [[*shown[:count], query] for count in shots for query in asked]
    prompts += [shown[: shots[0]], prompts[0], asked[:1]]
    return [
        Request("", "".join(text for text, _ in parts), tuple(picture(name) for _, name in parts), rng.randint(1, 4))
        for parts in prompts
    ]


@pytest.fixture(params=["of4b", "idefics", "idefics3", "qwen3_vl"])
def runner(request, chat_models):
    if request.param in ("idefics3", "qwen3_vl"):
        return runner_of({"family": "transformers", "path": str(chat_models(request.param)), "dtype": "float32"})
    return golden(request.param)


def assert_equal(found, wanted):
    assert [one.tokens for one in found] == [one.tokens for one in wanted]
    assert [one.log_probability for one in found] == pytest.approx([one.log_probability for one in wanted], abs=5e-4)


def test_prompts_on_trunks_equal_each_alone(runner):
    asked = fixed_prompts(0) + fixed_prompts(1)
    assert len({group.trunk for group in groups(runner.prompter.encode(asked), 600)}) >= 3
    assert_equal(runner.generate(asked, 600), [runner.generate([one])[0] for one in asked])


def test_a_trunk_may_be_cut_inside_an_image(runner):
    request = fixed_prompts(0, shots=[2], queries=1)[0]
    [tokens], decoder, features = (
        runner.prompter.encode([request]),
        runner.engine.decoder,
        runner.engine.features([request]),
    )
    [wanted] = runner.logits([request])
    for length in range(1, len(tokens), 2):
        trunk = run.Trunk(decoder.geometry)
        trunk.reserve(length)
        run._grow(trunk, decoder, tokens, length, features)
        with torch.inference_mode():
            hidden, _ = run.Batch(decoder, [tokens.cut(length)], features, 1, trunk.up_to(length)).prefill()
            torch.testing.assert_close(decoder.head(hidden)[0], wanted, atol=5e-4, rtol=0)


def test_a_trunk_is_computed_once_for_all_blocks_and_replaced_when_another_comes(monkeypatch):
    runner, written, write = golden("of4b"), [], run.Trunk.write
    monkeypatch.setattr(run, "_most_slots", lambda decoder: 600)
    monkeypatch.setattr(run.Trunk, "write", lambda *given: written.append(given[3] - given[2]) or write(*given))
    decoding = runner.prompter.decoding(experiment=False)
    counts = []
    for seed in (0, 0, 1):
        asked = fixed_prompts(seed)
        found = run.in_order(runner.engine.generate(asked, runner.prompter.encode(asked), decoding))
        counts.append(sum(written))
        assert_equal(found, [runner.generate([one])[0] for one in asked])
    assert counts[0] == counts[1] == max(group.trunk for group in groups(runner.prompter.encode(fixed_prompts(0)), 600))
    assert counts[2] > counts[1]


def test_kernels_that_disagree_with_sdpa_are_not_used(monkeypatch):
    def in_base_two(*inputs):
        mixed, log_sum = sound(*inputs)
        return mixed, log_sum / 0.693

    sound = kernels.partial_attention
    for dtype in (torch.float32, torch.bfloat16):
        assert kernels.can_join.__wrapped__(64, dtype, torch.device("cpu"))
        with monkeypatch.context() as patched:
            patched.setattr(kernels, "partial_attention", in_base_two)
            assert not kernels.can_join.__wrapped__(64, dtype, torch.device("cpu"))


def test_masks_made_per_layer_equal_kept_ones(monkeypatch):
    runner, asked = golden("of9b"), fixed_prompts(0)
    kept = runner.generate(asked)
    monkeypatch.setattr(attention, "LONGEST_KEPT_MASK", 0)
    assert runner.generate(asked) == kept


def test_a_job_computes_each_seeds_trunk_once(project, monkeypatch):
    write_dataset(support_images=12, query_images=12)
    project.experiment.update(methods=["fixed"], shots=[12], seeds=[0, 1])
    written = []
    write = Trunk.write
    monkeypatch.setattr(stage, "BLOCK_PROMPTS", 8)
    monkeypatch.setattr(run, "_most_slots", lambda decoder: 600)
    monkeypatch.setattr(Trunk, "write", lambda *given: written.append(given[2:4]) or write(*given))
    assert project.computed_by() == 48
    assert sum(start < 100 for start, _ in written) == 2


@pytest.mark.parametrize("name", [*MODELS, *ON_FAST_ENGINE])
def test_tokenising_in_pieces_equals_tokenising_whole(name, chat_models):
    model = (
        golden(name).model if name in MODELS else model_of({"family": "transformers", "path": str(chat_models(name))})
    )
    texts = ["<image><image> a", " <image>  b\n<image>", "c <image>'s<image> ", "<<image>>\n\n<image>d"]
    asked = [Request("", text, (picture("00.png"), picture("01.png")), 1) for text in texts]
    for request, tokens in zip(asked, model.prompter.encode(asked), strict=True):
        whole = "".join(model.prompter.expand(request))
        assert tokens.ids.tolist() == model.prompter.tokenizer.encode(whole, add_special_tokens=False).ids
