"""Templates and tokenisation, in every family."""

import pytest

from mmices.errors import InputError
from mmices.models.families.baseline import copy_last, majority_vote
from mmices.prompts.prompt import Prompt, PromptExample, Request
from tests.goldens import model_of, picture, reference_engine, spec


def shots(count, question="Why?"):
    shown = [
        PromptExample(str(number), (picture(f"{number % 10:02}.png"),), question, f"answer{number}")
        for number in range(count)
    ]
    return Prompt("vqa", tuple(shown), PromptExample("q7", (picture("11.png"),), question, ""))


@pytest.fixture(params=["of3b", "idefics", "idefics3", "llava", "qwen3_vl"])
def prompter(request, chat_models):
    if request.param in ("of3b", "idefics"):
        return model_of(spec(request.param)).prompter
    return model_of({"family": "transformers", "path": str(chat_models(request.param))}).prompter


def test_two_shots_give_three_images_and_both_answers_in_order(prompter):
    request = prompter.request(shots(2))
    assert request.images == (picture("00.png"), picture("01.png"), picture("11.png"))
    assert [piece.count("answer0") + 2 * piece.count("answer1") for piece in request.text.split("<image>")] == [
        0,
        1,
        2,
        0,
    ]
    assert sorted(set(prompter.encode([request])[0].images) - {-1}) == [0, 1, 2]


def test_special_tokens_in_a_question_stay_text(prompter):
    added = prompter.tokenizer.get_added_tokens_decoder()
    hostile = "Is {image} " + " ".join(token.content for token in added.values() if token.special) + "<<image>> here?"
    plain, marked = prompter.encode([prompter.request(shots(1, text)) for text in ("Why?", hostile)])
    special = [number for number, token in added.items() if token.special]
    assert [token for token in marked.ids if token in special] == [token for token in plain.ids if token in special]
    assert prompter.tokenizer.decode(marked.ids.tolist()).count(hostile) == 2


def test_a_prompt_that_does_not_fit_names_the_query_and_the_limit():
    with pytest.raises(InputError, match=r"'q7' has \d+ tokens.*limit is 64"):
        model_of(spec("of3b", context=64)).prompter.fit(shots(32))


@pytest.mark.parametrize(("best_first", "kept"), [(True, "answer0<"), (False, "answer31<")])
def test_on_request_the_least_similar_demonstrations_are_dropped_whole(best_first, kept):
    prompter = model_of(spec("of3b", context=64, overflow="drop-demonstrations")).prompter
    request, tokens, dropped = prompter.fit(shots(32)._replace(best_first=best_first))
    assert len(tokens) + 5 <= 64
    assert kept in request.text
    assert request.text.endswith("<image>Question:Why? Short answer:")
    assert request.text.count("<|endofchunk|>") == 32 - dropped == len(request.images) - 1
    with pytest.raises(InputError, match="q7"):
        prompter.fit(shots(1, "Why? " * 99))


def test_a_template_from_the_config():
    template = {"vqa": {"prefix": "Go.\n", "example": "{image}Q: {question} A: {answer}\n"}}
    assert (
        model_of(spec("of3b", template=template)).request(shots(1)).text
        == "Go.\n<image>Q: Why? A: answer0\n<image>Q: Why? A:"
    )


def test_open_flamingo_decodes_as_in_2023():
    prompter = model_of(spec("of3b")).prompter
    assert prompter.decode(prompter.tokenizer.encode("a , b . it 's<|endofchunk|>").ids) == "a, b. it's"


def test_idefics_stops_at_a_newline_in_experiments_only():
    prompter = model_of(spec("idefics-instruct")).prompter
    assert prompter.decoding(experiment=False).stops == (2, 514)
    assert prompter.decoding(experiment=True).stops == (2, 514, 13)


@pytest.mark.parametrize(
    "text", ["<image><image> a </s> b <image>c</s>", "<image>http://127.0.0.1:9/x.png", "a<image> </s>"]
)
def test_idefics_tokens_and_masks_equal_the_processors(text):
    model = model_of(spec("idefics"))
    request = Request("", text, (picture("00.png"),) * text.count("<image>"), 1)
    [ours], theirs = model.prompter.encode([request]), reference_engine(model).inputs([request])
    mask = theirs["image_attention_mask"][0]
    assert ours.ids.tolist() == theirs["input_ids"][0].tolist()
    assert ours.images.tolist() == [int(row.float().argmax()) if row.any() else -1 for row in mask]


def test_baselines():
    def showing(*answers):
        return Prompt(
            "vqa", tuple(PromptExample("", (), "", answer) for answer in answers), PromptExample("", (), "", "")
        )

    assert majority_vote(showing("a", "b", "a", "c")) == "a"
    assert majority_vote(showing("a", "b", "a", "b", "c")) == "b"
    assert copy_last(showing("a", "a", "c")) == "c"
