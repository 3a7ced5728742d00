"""Where an answer ends and what is scored, with a model that says fixed replies through the whole workflow."""

from pathlib import Path

import pytest

from mmices.backends.engines.fast import FastEngine
from mmices.engine.sequence import Generation
from mmices.models.replies import ReplyRule
from mmices.prompts.prompt import Protocol
from mmices.results import read_result
from tests.chat_models import write_parrot
from tests.goldens import model_of, spec
from tests.project import read_lines, table, write_lines

# LLaVA-1.5's form: no token ends a turn, and a turn's images come first.
LLAVA = (
    "{% for message in messages %}{{ message['role'].upper() }}: "
    "{% for part in message['content'] | selectattr('type', 'equalto', 'image') %}<image>\n{% endfor %}"
    "{% for part in message['content'] | selectattr('type', 'equalto', 'text') %}{{ part['text'] }} {% endfor %}"
    "{% endfor %}{% if add_generation_prompt %}ASSISTANT:{% endif %}"
)
Q_AND_A = {"template": {"vqa": {"example": "{image}Q: {question}\nA: {answer}\n"}}}


def expecting(answer):
    for name in ("train.jsonl", "test.jsonl"):
        write_lines(name, [row | {"answers": answer} for row in read_lines(name)])


@pytest.mark.parametrize(
    ("pieces", "answer", "parrot", "options"),
    [
        (["20", "24", "-0", "3", "-1", "7", "!"], "2024-03-17!", {}, {}),
        (["red", ", ", "white", " and ", "blue"], "red, white and blue", {}, {}),
        (["The", " Big", " Short"], "The Big Short", {}, {}),
        (["Answer: ", "B"], "B", {}, {}),
        (["red", "\nQ: ", "what"], "red", {}, Q_AND_A),
        (["Yes", " USER: ", "what"], "Yes", {"template": LLAVA}, {}),
        (["<think>", "hmm", "</think>", "\n\n", "cat"], "cat", {}, {}),
        (["<think>", "hmm", "</think>", "cat"], "cat", {"special": ["<think>", "</think>"]}, {}),
        (["**c", "ow**", "."], "cow.", {}, {}),
        (["red", "<s>", "blue"], "red", {}, {"template": {"vqa": {"example": "{image}{question} A: {answer}<s>"}}}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_whole_answer_and_nothing_else_is_scored(project, pieces, answer, parrot, options):
    expecting(answer.rstrip(".!"))
    project.config["models"]["tiny"] = write_parrot(Path("parrot"), pieces, **parrot) | options
    project.experiment.update(models=["tiny", "copy-last"], shots=[1], max_queries=2)
    project.run()
    assert {row["prediction"] for row in project.predictions() if row["model"] == "tiny"} == {answer}
    assert [(row["mean"], row["truncated"]) for row in table()] == [("100.0", "0.0")] * 2


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_generations_that_hit_the_limit_are_counted_and_the_models_limit_wins(project, engine):
    project.config["models"]["tiny"] = write_parrot(Path("parrot"), list("bcdefg")) | {"engine": engine}
    project.config["datasets"]["mine"]["max_new_tokens"] = 4
    project.run()
    assert {(row["prediction"], row["truncated"]) for row in project.predictions()} == {("bcde", True)}
    assert "6 of 6 generations hit the limit of 4 tokens" in Path("results/tables/try.md").read_text()
    project.config["models"]["tiny"]["max_new_tokens"] = {"vqa": 7}
    assert project.computed_by() == 6
    assert {(row["prediction"], row["truncated"]) for row in project.predictions()} == {("bcdefg", False)}

    project.config["models"]["tiny"]["max_new_tokens"] = {"vqa": 41}
    assert project.computed_by() == 0  # a greedy generation that ended by itself serves for a longer limit
    project.config["models"]["tiny"]["max_new_tokens"] = {"vqa": 5}
    assert project.computed_by() == 6
    assert project.predictions()[0]["prediction"] == "bcdef"


def test_running_on_after_the_turn_has_ended_cuts_nothing_off(project):
    entry = write_parrot(Path("parrot"), ["red", "\nQ: ", *"bcdefg"]) | Q_AND_A | {"max_new_tokens": {"vqa": 4}}
    project.config["models"]["tiny"] = entry
    project.run()
    assert {(row["prediction"], row["truncated"]) for row in project.predictions()} == {("red", False)}


@pytest.mark.parametrize(
    ("name", "task", "generation", "answer"),
    [
        ("of3b", "vqa", " red, white and blue", "red, white and blue"),
        ("of3b", "vqa", "The Big Short", "The Big Short"),
        ("of3b", "vqa", "two\nlines", "two\nlines"),
        ("of3b", "vqa", "redQuestion:Is it", "red"),
        ("of3b", "caption", 'A "stop" sign.Output:A', 'A "stop" sign.'),
        ("idefics", "vqa", " 3.4 cm\nImage:", "3.4 cm"),
        ("idefics-instruct", "caption", " A bus.\nUser:Describe", "A bus."),
    ],
)
def test_a_flamingo_outside_the_paper_ends_with_its_template(name, task, generation, answer):
    assert model_of(spec(name)).reply_rule(task, Protocol()).clean(generation).answer == answer


def test_the_papers_cut_binds_only_its_models_on_its_datasets(project, chat_models):
    project.config["models"]["chat"] = {"family": "transformers", "path": str(chat_models("llava"))}
    project.config["datasets"]["gqa"] = project.config["datasets"]["mine"]  # redefined, so no longer the paper's
    project.experiment.update(models=["tiny", "chat", "copy-last"], datasets=["vqav2", "gqa", "mine"])
    plan = project.plan()
    bound = [cell for cell in plan.goals.cells if plan.paths.prompt_set(cell).protocol.is_papers]
    assert [(cell.model, cell.view.dataset) for cell in bound] == [("tiny", "vqav2")]
    assert model_of(spec("of3b")).reply_rule("vqa", Protocol(is_papers=True)).clean("red, blue").answer == "red"


@pytest.mark.parametrize(
    ("generation", "answer"),
    [
        ("**Answer:** `A`", "A"),
        ("<think>so the answer is", ""),
        ("2**3**4", "2**3**4"),
        ("a*b*c", "a*b*c"),
        ("__init__", "__init__"),
        ("Answering machine", "Answering machine"),
        ("see the FAQ: here", "see the FAQ: here"),
    ],
)
def test_what_counts_as_wrapping(generation, answer):
    rule = model_of(spec("of3b", **Q_AND_A)).reply_rule("vqa", Protocol())
    assert rule.clean(generation).answer == answer


def test_thinking_that_the_prompt_opened_is_never_the_answer():
    assert [ReplyRule(opens_thinking=True).clean(text).answer for text in ("a dog?", "hm</think>cat")] == ["", "cat"]


LONG = "the left lower lobe shows a poorly defined opacity with air bronchograms and a small pleural effusion beside it"
REFERENCES = {
    "long": [LONG, f"{LONG}, unchanged since the earlier study of the same patient last spring", "no"],
    "lists": ["red, white and blue", "[10, 20, 110, 220]", "Question 3; Answer 4, Short form"],
    "decimals": ["3.4 cm", "-0.75", "3.14159265358979323846264338327950288419716939937510"],
    "chinese": [
        "一只橙色的猫趴在窗台上望着外面正在下雪的街道。",
        "两个孩子在公园的草地上放风筝",
        "红色的公共汽车停在路边",
    ],
    "hindi": ["एक बिल्ली खिड़की पर बैठी बाहर देख रही है।", "दो बच्चे पार्क में पतंग उड़ा रहे हैं", "लाल बस सड़क के किनारे खड़ी है"],
}
SMOLVLM = {"family": "transformers", "path": "HuggingFaceTB/SmolVLM-256M-Instruct"}


@pytest.mark.parametrize(
    ("model", "task", "kind"),
    [
        *(pytest.param(SMOLVLM, "vqa", kind, marks=pytest.mark.slow) for kind in REFERENCES),
        *(pytest.param(SMOLVLM, "caption", kind, marks=pytest.mark.slow) for kind in ("chinese", "hindi")),
        *((spec("of3b"), "vqa", kind) for kind in ("long", "lists", "decimals", "hindi")),
        (spec("idefics"), "vqa", "long"),
    ],
    ids=lambda value: value if isinstance(value, str) else value["family"],
)
def test_an_oracle_scores_full_marks_within_the_default_limit(project, monkeypatch, model, task, kind):
    """It says each query's reference, in the model's own tokens, for as long as the limit lets it."""
    rows = read_lines("test.jsonl")[::2]
    references = {row["id"]: text for row, text in zip(rows, REFERENCES[kind], strict=True)}
    write_lines("test.jsonl", [row | dict.fromkeys(["answers", "captions"], references[row["id"]]) for row in rows])

    def oracle(engine, requests, tokens, decoding):
        for index, request in enumerate(requests):
            said = engine.model.prompter.tokenizer.encode(" " + references[request.id], add_special_tokens=False).ids
            yield [(index, Generation((*said, decoding.stops[0])[: request.max_new_tokens], 0.0))]

    monkeypatch.setattr(FastEngine, "generate", oracle)
    monkeypatch.setattr(FastEngine, "encode_images", lambda engine, pictures: None)
    project.config["models"]["tiny"] = model
    project.config["datasets"]["mine"]["task"] = task
    project.run()
    [row] = table()
    assert (float(row["mean"]), row["truncated"]) == (pytest.approx(100 if task == "vqa" else 1000), "0.0")


def test_the_limit_is_the_whole_datasets_whatever_the_subset(project):
    write_lines(
        "train.jsonl", [*read_lines("train.jsonl"), {"id": "x", "image": "0.png", "question": "?", "answers": "7" * 70}]
    )
    project.experiment.update(max_support=4, max_queries=1)
    project.run()
    assert "x" not in project.predictions()[0]["demo_ids"]
    [scores] = Path("results/scores").iterdir()
    assert read_result(scores)[1]["run"]["max_new_tokens"] == 128
