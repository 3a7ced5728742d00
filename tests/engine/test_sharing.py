"""Shared work against unshared work, on seeded random prompts."""

import random

import numpy as np
import pytest
import torch

from mmices.engine import run
from mmices.engine.planner import Tree, batches
from mmices.engine.trunk import Trunk
from mmices.picture import BLANK
from mmices.prompts.prompt import Request
from tests.goldens import golden, model_of, picture, runner_of, spec

PIECES = ["<image>", "<image>", "Question:", "Is this a square?", " yes", "\n", "red", " a"]


def family_of_prompts(seed, count=14):
    """Each continues a random cut of an earlier one, often with the same text and other images."""
    rng, pictures = random.Random(seed), [picture("00.png"), picture("01.png"), picture("02.png"), BLANK]
    made = [[]]
    for _ in range(count):
        parent = rng.choice(made)
        kept = [
            (text, rng.choice(pictures) if rng.random() < 0.1 else image)
            for text, image in parent[: rng.randint(len(parent) // 2, len(parent))]
        ]
        made.append(
            kept + [(rng.choice(PIECES), rng.choice(pictures)) for _ in range(rng.choice([0, 1, 9]) if kept else 6)]
        )
    return [
        Request(
            "",
            "".join(text for text, _ in parts),
            tuple(image for text, image in parts if text == "<image>"),
            rng.randint(1, 6),
        )
        for parts in made[1:]
    ]


@pytest.fixture(params=["of3b", "of4b", "idefics", "idefics3", "qwen3_vl"])
def runner(request, chat_models):
    if request.param in ("idefics3", "qwen3_vl"):
        return runner_of({"family": "transformers", "path": str(chat_models(request.param)), "dtype": "float32"})
    return golden(request.param)


def test_shared_equals_unshared(runner):
    for seed in range(4):
        asked = family_of_prompts(seed)
        alone = [runner.generate([one])[0] for one in asked]
        for budget in (None, 300):
            together = runner.generate(asked, budget)
            assert [one.tokens for one in together] == [one.tokens for one in alone]
            assert [one.log_probability for one in together] == pytest.approx(
                [one.log_probability for one in alone], abs=2e-4
            )


def test_equal_text_with_different_images_is_not_shared(runner):
    a, b = picture("00.png"), picture("01.png")
    asked = [
        Request("", "<image> yes\n<image>Question:", images, 1)
        for images in [(a, a), (b, a), (a, a), (BLANK, a), (a, b)]
    ]
    logits = runner.logits(asked)
    torch.testing.assert_close(logits, torch.cat([runner.logits([one]) for one in asked]), atol=2e-4, rtol=0)
    assert torch.equal(logits[0], logits[2])
    assert all((logits[0] - logits[other]).abs().max() > 1e-3 for other in (1, 3, 4))


def test_prefixes_of_every_length():
    runner, text = golden("of9b"), "<image>" + "Is this a square? yes\n" * 30  # longer than a block of queries
    whole = Request("", text, (picture("00.png"),), 1)
    prefixes = [whole._replace(text=text[:end]) for end in range(len("<image>"), len(text), 3)]
    assert len(runner.prompter.encode([whole])[0]) > 128
    torch.testing.assert_close(
        runner.logits(prefixes)[::9], torch.cat([runner.logits([one]) for one in prefixes[::9]]), atol=2e-4, rtol=0
    )


@pytest.mark.parametrize("seed", range(5))
def test_each_node_is_computed_once(seed):
    tokens = model_of(spec("of3b")).prompter.encode(family_of_prompts(seed, 40))
    paths = [
        [
            (int(token), one.image_keys[image] if image >= 0 else None)
            for token, image in zip(one.ids, one.images, strict=True)
        ]
        for one in tokens
    ]
    assert len(Tree(tokens, 3).ids) == len({tuple(path[:end]) for path in paths for end in range(1, len(path) + 1)})
    planned = list(batches(tokens, 3, 400))
    assert len(planned) > 1
    assert sorted(np.concatenate(planned)) == list(range(len(tokens)))


def test_idefics_text_before_the_first_image_sees_none():
    runner, text = golden("idefics"), "Image:Question: Is this a square? Answer: yes\nImage:<image>Question:"
    tokens = runner.prompter.encode([Request("", text, (picture(name),), 1) for name in ("00.png", "01.png")])
    runner.engine.encode_images([picture("00.png"), picture("01.png")])
    before = tokens[0].ids.tolist().index(runner.prompter.token("<image>"))
    assert before > 10
    caches = []
    with torch.inference_mode():
        for one in tokens:
            batch = run.Batch(runner.engine.decoder, [one], runner.engine.images.__getitem__, 1)
            batch.prefill()
            caches.append(batch.cache.layers[-1])
    torch.testing.assert_close(caches[0][..., :before, :], caches[1][..., :before, :], atol=1e-6, rtol=0)
    assert not torch.allclose(caches[0], caches[1], atol=1e-3)


def test_a_batch_that_runs_out_of_memory_is_split(monkeypatch):
    runner, asked, sizes, cache = golden("of4b"), family_of_prompts(0), [], run.Cache
    wanted = runner.tokens(asked)

    def small_device(geometry, tree, trunk):
        sizes.append(len(tree.rows))
        if len(tree.rows) > limit:
            raise torch.OutOfMemoryError
        return cache(geometry, tree, trunk)

    monkeypatch.setattr(run, "Cache", small_device)
    limit = 3
    assert runner.tokens(asked) == wanted
    assert max(sizes) > limit
    limit = 0
    with pytest.raises(torch.OutOfMemoryError):
        runner.tokens(asked)


@pytest.mark.parametrize("name", ["of9b", "of4b", "qwen3_vl"])
def test_no_tensor_stays_behind_on_the_host(name, chat_models):
    """The meta device stands in for a GPU: mixing it with the host's tensors fails, as does reading a value."""
    runner = (
        runner_of({"family": "transformers", "path": str(chat_models(name)), "dtype": "float32"})
        if name == "qwen3_vl"
        else golden(name)
    )
    asked = family_of_prompts(0)
    runner.engine.encode_images([image for request in asked for image in request.images])
    decoder = runner.model.network.decoder(torch.float32, torch.device("meta"))
    trunk = Trunk(decoder.geometry)
    trunk.reserve(9)
    batch = run.Batch(
        decoder,
        runner.prompter.encode(asked),
        runner.engine.images.__getitem__,
        3,
        trunk.up_to(0 if name == "of9b" else 7),
    )
    batch.prefill()
    logits = batch.advance(np.array([0, 0, 5]), np.array([1, 2, 3]))
    assert (logits.device.type, len(logits)) == ("meta", 3)


def test_the_budget_follows_free_memory(monkeypatch):
    budgets = []
    for free in (10**7, 2 * 10**7):
        monkeypatch.setattr(run, "free_memory", lambda device, free=free: free)
        budgets.append(run.token_budget(golden("of9b").engine.decoder, 100))
    assert budgets[1] == pytest.approx(2 * budgets[0], abs=1)
    assert budgets[0] > 0
