"""Prompts as the field writes them, and the options that would make wrong ones."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image

from mmices.config.loading import load_config
from mmices.errors import InputError
from mmices.grouping import in_order
from mmices.inference.prompt_file import generate_file
from mmices.prompts.prompt import Prompt, PromptExample, Protocol, Request
from mmices.reporting.samples import read_samples
from tests.chat_models import write_parrot
from tests.goldens import model_of, picture, reference_engine, spec
from tests.project import table, write_lines
from tests.protocol.test_replies import LLAVA

END = "<end_of_utterance>\n"
BRIEF = "\nAnswer the question with a single word or short phrase."


def asked(instruction=None):
    demonstration = PromptExample("1", (picture("00.png"),), "Who?", "me")
    query = PromptExample("2", (picture("01.png"),), "Why?", "")
    return Prompt("vqa", (demonstration,), query, protocol=Protocol(instruction=instruction))


@pytest.fixture
def chat(chat_models):
    return {"family": "transformers", "path": str(chat_models("idefics3")), "dtype": "float32"}


@pytest.mark.parametrize(
    ("options", "instruction", "text"),
    [
        ({}, None, f"u:<image>Who?{BRIEF}{END}a:me{END}u:<image>Why?{BRIEF}{END}a:"),
        ({}, "Be a vet.", f"u:Be a vet.\n<image>Who?{END}a:me{END}u:<image>Why?{END}a:"),
        ({"instruction": {"vqa": "Go."}}, "Be a vet.", f"u:<image>Who?\nGo.{END}a:me{END}u:<image>Why?\nGo.{END}a:"),
        ({"system": "Hush."}, "Vet.", f"s:Hush.{END}u:Vet.\n<image>Who?{END}a:me{END}u:<image>Why?{END}a:"),
        ({"turns": "one"}, "Vet.", f"u:Vet.\n\n<image>Who?\nAnswer: me\n\n<image>Why?\nAnswer:{END}a:"),
    ],
)
def test_the_exact_conversation(chat, options, instruction, text):
    model = model_of(chat | options)
    request = model.request(asked(instruction))
    assert request.text == text
    assert model.prompter.encode([request])[0].ids.tolist() == (
        reference_engine(model).inputs([request])["input_ids"][0].tolist()
    )


def test_one_turn_keeps_each_image_by_its_question_where_the_template_would_not():
    model = model_of(write_parrot(Path("parrot"), ["x"], LLAVA) | {"turns": "one"})
    assert "<image>Who?\nAnswer: me\n\n<image>Why?" in model.request(asked()).text


def test_a_datasets_instruction_stands_once_before_a_plain_template():
    assert (
        model_of(spec("of3b")).request(asked("Be <image>.")).text.startswith("Be <\ufdd0image>.\n<image>Question:Who?")
    )
    assert model_of(spec("idefics")).request(asked("Vet.")).text.startswith("Vet.\nImage:<image>Question: Who?")
    own = {"vqa": {"prefix": "Mine. ", "example": "{image}{question} {{answer}} {answer}\n"}}
    text = model_of(spec("of3b", template=own)).request(asked("Vet.")).text
    assert text == "Mine. <image>Who? {answer} me\n<image>Why? {answer}"


THINKER = (
    "{{ strftime_now('%d %b %Y') }}{% for message in messages %}{{ message['content'][-1]['text'] }}|{% endfor %}"
    "{% if enable_thinking is defined and enable_thinking is false %}<think></think>{% else %}<think>{% endif %}"
)


def test_thinking_is_off_unless_asked_for_and_the_date_is_fixed():
    entry = write_parrot(Path("parrot"), ["x"], THINKER)
    off = model_of(entry).request(asked())
    assert (off.text[:11], off.text[-16:], off.max_new_tokens) == ("01 Jan 2025", "|<think></think>", 32)
    Path("my.yaml").write_text(f"models:\n  m: {json.dumps(entry)[:-1]}, chat_options: {{enable_thinking: true}}}}")
    assert load_config([Path("my.yaml")]).models["m"].chat_options == {"enable_thinking": True}
    thinking = model_of(entry | {"chat_options": {"enable_thinking": "true"}})
    assert thinking.request(asked()).text.endswith("|<think>")
    assert thinking.request(asked()).max_new_tokens > 1000
    assert thinking.reply_rule("vqa", Protocol()).clean("perhaps a cat").answer == ""
    assert model_of(entry | {"chat_options": {"enable_thinking": "false"}}).request(asked()) == off


def test_max_pixels_limits_an_images_tokens_on_both_engines(chat_models):
    entry = {"family": "transformers", "path": str(chat_models("qwen3_vl"))}
    request = Request("", "<image>", (picture("00.png"),), 1)
    lengths = []
    for model in (model_of(entry), model_of(entry | {"max_pixels": 200})):
        lengths.append(len(model.prompter.encode([request])[0]))
        assert lengths[-1] == reference_engine(model).inputs([request])["input_ids"].shape[1]
    assert lengths[1] - 2 <= 200 // 8**2 < lengths[0] - 2


def test_chat_models_decode_greedily_and_flamingos_with_three_beams():
    models = load_config().models
    assert [models[name].beams for name in ("smolvlm-256m", "of-9b", "idefics-9b")] == [1, 3, 3]


def test_zero_shots_are_none_but_for_the_flamingos_and_a_control_has_no_score(project, chat):
    project.config["models"]["chat"] = chat | {"max_new_tokens": {"vqa": 2}}
    project.experiment.update(models=["tiny", "chat", "majority-vote"], shots=[0, 1], seeds=[0, 1])
    project.experiment["settings"] = ["standard", "random-words"]
    project.run()
    rows = {(row["model"], row["setting"]): row for row in table() if row["shots"] == "0"}
    assert {key: row["seeds"] for key, row in rows.items() if key[1] == "standard"} == {
        ("tiny", "standard"): "2",
        ("chat", "standard"): "1",
    }
    [scores] = Path("results/scores").glob("chat*0-shot*")
    assert read_samples(scores)["12-0"].text == f"u:<image>What color is the circle?{BRIEF}{END}a:"
    assert "At 0 shots, tiny saw 2 random demonstrations without images" in Path("results/tables/try.md").read_text()
    project.experiment.update(models=["majority-vote"], shots=[0])
    with pytest.raises(InputError, match="a control has no 0-shot score"):
        project.run()


def test_captions_can_be_drafted_with_no_demonstrations(project, chat):
    project.config["models"]["tiny"] = chat | {"max_new_tokens": {"caption": 3}}
    project.config["datasets"]["mine"] |= {"task": "caption", "metric": "exact"}
    project.experiment.update(methods=["random", "text"], shots=[0, 1], draft_shots=[0])
    assert project.computed_by() == 9  # the 0-shot cell is the draft as well


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": {"vqa": {"example": "{image}{answer}"}}}, "models.m: template.vqa: .* needs {question}"),
        ({"template": {"caption": {"example": "{image}{question}{answer}"}}}, "template.caption: .* has no question"),
        ({"template": {"vqa": {"example": "{image}{question}{answer:.20}"}}}, "template.vqa: .* takes no format"),
        (
            {"template": {"vqa": {"prefix": "<image>", "example": "{image}{question}{answer}"}}},
            "the prefix has <image>",
        ),
        (
            {"template": {"vqa": {"example": "{image}{question}{answer}"}}, "instruction": {"vqa": "Go."}},
            "instruction.vqa",
        ),
        (
            {"template": {"vqa": {"example": "{image}{question}{answer}"}}, "system": "Go."},
            "system belongs to the chat",
        ),
    ],
)
def test_a_template_that_would_make_wrong_prompts_is_refused_by_key(options, message):
    with pytest.raises(InputError, match=message):
        load_config(overrides={"models": {"m": {"family": "transformers", "path": "x"} | options}})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chat_options": {"enable_thinkin": False}}, "chat_options.enable_thinkin: .* has no such option"),
        ({"max_pixels": 100}, "max_pixels: "),
        ({"system": "Hush."}, "system: .* has no system turn"),
    ],
)
def test_an_option_that_the_model_would_ignore_stops_the_run_before_any_gpu_job(project, options, message):
    template = (
        "{% for message in messages if message['role'] != 'system' %}{{ message['content'][-1]['text'] }}{% endfor %}"
    )
    project.config["models"]["tiny"] = write_parrot(Path("parrot"), ["x"], template) | options
    with pytest.raises(InputError, match=message):
        project.run()
    assert project.ran[-1] == "check_model"


def test_generate_takes_turns_and_refuses_a_bare_prompt():
    options = model_of(write_parrot(Path("parrot"), ["a ", "cat"])).options
    row = {"id": 1, "images": [picture("00.png").path]}
    write_lines("turns.jsonl", [row | {"messages": [{"role": "user", "content": "<image>Where is it?"}]}])
    assert [one["text"] for one in generate_file(Path("turns.jsonl"), "m", options)] == ["a cat"]
    write_lines("bare.jsonl", [row | {"prompt": "<image>Where is it?:"}])
    with pytest.raises(InputError, match=r"bare\.jsonl, line 1: 'm' is a chat model.*'messages'"):
        list(generate_file(Path("bare.jsonl"), "m", options))
    assert [one["text"] for one in generate_file(Path("bare.jsonl"), "m", options, raw=True)] == ["a cat"]


@pytest.mark.parametrize("beams", [1, 2])
def test_overflow_on_the_reference_engine_is_the_fast_engines_error(chat, beams):
    model = model_of(chat | {"dtype": "float16", "beams": beams})
    engine = reference_engine(model)
    with torch.no_grad():
        engine.network.model.text_model.norm.weight *= 60_000
    with pytest.raises(InputError, match=r"not a number in torch\.float16"):
        in_order(engine.generate([model.request(asked())], [], model.prompter.decoding(experiment=True)))


def test_a_picture_that_the_processor_refuses_is_named_before_the_model_runs(project, chat_models):
    shutil.copytree(chat_models("qwen3_vl"), "qwen")
    Image.effect_noise((2500, 10), 50).save("photos/13.png")
    project.config["models"]["tiny"] = {"family": "transformers", "path": "qwen"}
    with pytest.raises(InputError, match=r"photos/13\.png \(2500 x 10 pixels\) is refused[^\n]*$"):
        project.run()
    assert "infer" not in project.ran
