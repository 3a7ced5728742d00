"""Current models on the fast engine, against transformers' `generate`."""

import pytest
import transformers

from mmices.grouping import in_order
from mmices.inference.answering import Answering, Block
from mmices.prompts.prompt import Request
from tests.goldens import CASES, model_of, picture, prompt, reference_engine, runner_of

SHORT = {"dtype": "float32", "instruction": {"vqa": "Briefly.", "caption": "Say."}, "max_new_tokens": {"caption": 8}}
SOME = [case for case in CASES if len(case["demos"]) <= 4][::2]


def entry(folder, **changes):
    return {"family": "transformers", "path": str(folder)} | SHORT | changes


def compare(runner, asked):
    ours = runner.generate(asked)
    theirs = in_order(reference_engine(runner.model).generate(asked, [], runner.prompter.decoding(experiment=False)))
    assert [one.tokens for one in ours] == [one.tokens for one in theirs]
    if runner.model.options.beams > 1:  # greedy `generate` reports none
        assert [one.log_probability for one in ours] == pytest.approx([one.log_probability for one in theirs], abs=1e-3)
    return ours


@pytest.mark.parametrize(
    ("kind", "tiles"), [("idefics3", False), ("idefics3", True), ("llava", False), ("qwen3_vl", False)]
)
@pytest.mark.parametrize("beams", [1, 3])
def test_tokens_equal_those_of_generate(chat_models, kind, tiles, beams):
    runner = runner_of(entry(chat_models(kind), tiles=tiles, beams=beams))
    assert runner.model.engine == "fast"
    asked = [runner.prompter.request(prompt(case)) for case in SOME]
    asked += [Request("", "no image", (), 3), Request("", "ends in one: <image>", (picture("03.png"),), 3)]
    assert len({one.tokens for one in compare(runner, asked)}) > len(asked) // 2


def test_one_tile_per_image_by_default(chat_models):
    request = Request("", "<image>", (picture("00.png"),), 1)
    lengths = [
        len(model_of(entry(chat_models("idefics3"), tiles=tiles)).prompter.encode([request])[0])
        for tiles in (False, True)
    ]
    assert lengths[0] == 4 + 3 < lengths[1]


def test_any_other_model_gives_the_tokens_of_generate_and_the_log_says_how(chat_models, capsys):
    folder = chat_models("llava_next")
    model = model_of(entry(folder, beams=1))
    asked = prompt(SOME[1])
    request = model.request(asked)
    answering = Answering(model)
    [(_, [found])] = answering.answer([lambda: Block([asked])])
    assert "llava_next'; using the general engine" in capsys.readouterr().err

    processor = transformers.AutoProcessor.from_pretrained(folder)
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    inputs = processor(text=request.text, images=[image.open() for image in request.images], return_tensors="pt")
    plain = network.generate(**inputs, max_new_tokens=request.max_new_tokens, do_sample=False, repetition_penalty=1.0)
    length = inputs["input_ids"].shape[1]
    assert found.tokens == plain[0, length:].tolist()
    assert len(model.prompter.encode([request])[0]) == length


@pytest.mark.slow
def test_smolvlm_with_its_real_weights():
    runner = runner_of(
        {"family": "transformers", "path": "HuggingFaceTB/SmolVLM-256M-Instruct", "dtype": "float32", "beams": 3}
    )
    cases = [case for case in CASES if len(case["demos"]) <= 2]
    asked = [runner.prompter.request(prompt(case)) for case in cases]
    compare(runner, asked)
    assert asked[0].text.startswith("<|im_start|>User: Is this a square?\nAnswer the question")
    assert runner.prompter.stops == (runner.prompter.token("<end_of_utterance>"),)
