"""The prompts that models really get, under each setting."""

from pathlib import Path

import pytest

from mmices.picture import BLANK, identify
from mmices.prompts.settings import SETTINGS
from mmices.reporting.samples import read_samples
from mmices.tasks import TASKS
from tests.project import read_lines, table, write_lines


def prompts(project):
    plan = project.plan()
    project.run()
    return {(cell.setting, cell.shots): read_samples(plan.paths.scores(cell)) for cell in plan.goals.cells}


def test_the_exact_text_at_zero_one_and_four_shots(project):
    project.experiment["shots"] = [0, 1, 4]
    found, rows = prompts(project), {row["id"]: row for row in read_lines("train.jsonl")}
    chosen = [rows[shown.id] for shown in found["standard", 4]["12-0"].demonstrations]
    texts = [f"Question:{row['question']} Short answer:{row['answers']}<|endofchunk|>\n" for row in chosen]
    query = "<image>Question:What color is the circle? Short answer:"
    assert found["standard", 0]["12-0"].text == texts[0] + texts[1] + query
    assert found["standard", 1]["12-0"].text == "<image>" + texts[0] + query
    assert found["standard", 4]["12-0"].text == "".join("<image>" + text for text in texts) + query
    assert [shown.images[0] for shown in found["standard", 4]["12-0"].demonstrations] == [
        identify(f"photos/{row['image']}") for row in chosen
    ]


def test_each_setting_changes_what_it_says_and_nothing_else(project):
    support = read_lines("train.jsonl")
    write_lines(
        "train.jsonl",
        [row | {"question": f"Unique {row['id']}?"} if row["id"].endswith("1") else row for row in support],
    )
    project.experiment.update(models=["copy-last"], settings=list(SETTINGS), shots=[2, 8])
    found, words = prompts(project), (Path(__file__).parents[2] / "src/mmices/prompts/words.txt").read_text().split()
    for name, plain in found["standard", 8].items():
        assert plain.query.images[0] == identify(f"photos/{name.split('-')[0]}.png")
        for setting in SETTINGS:
            sample = found[setting, 8][name]
            assert found[setting, 2][name].demonstrations == sample.demonstrations[:2]
            images = {"no-query-image": (), "blank-query-image": (BLANK,)}.get(setting, plain.query.images)
            assert sample.query == plain.query._replace(images=images)
            for before, after in zip(plain.demonstrations, sample.demonstrations, strict=True):
                changes = {
                    "no-demo-images": {"images": ()},
                    "blank-demo-images": {"images": (BLANK,)},
                    "random-question": {"question": after.question},
                    "random-words": {"answer": after.answer},
                    "other-answer": {"answer": after.answer} if before.id.endswith("0") else {},
                }.get(setting, {})
                assert after == before._replace(**changes)
                assert (after != before) == bool(changes)
                if setting == "other-answer" and changes:
                    assert any((row["question"], row["answers"]) == (after.question, after.answer) for row in support)
                assert setting != "random-words" or after.answer in words
    shares = {row["setting"]: float(row["changed"]) for row in table()}
    assert shares["standard"] == 0 < shares["other-answer"] < shares["random-words"] == 100


def test_caption_settings(project):
    project.config["datasets"]["mine"]["task"] = "caption"
    project.experiment.update(
        models=["copy-last"], settings=["standard", "other-answer", "random-question", "random-words"]
    )
    found, captions = prompts(project), {row["captions"][0] for row in read_lines("train.jsonl")}
    assert ("random-question", 2) not in found
    for plain, other, words in zip(
        *(found[name, 2]["12-0"].demonstrations for name in ("standard", "other-answer", "random-words")), strict=True
    ):
        assert other.answer in captions - {plain.answer}
        assert len(words.answer.split()) == len(plain.answer.split())


def test_order_is_held_equal_on_request_and_dropping_spares_the_nearest(project):
    project.config["models"]["short"] = project.config["models"]["tiny"] | {
        "context": 77,
        "overflow": "drop-demonstrations",
    }
    project.experiment.update(
        models=["tiny", "short"], methods=["rices"], order=["nearest-first", "nearest-last", "shuffled"], shots=[6]
    )
    project.run()
    shown = {(row["model"], row["order"]): row for row in project.predictions() if row["query_id"] == "12-0"}
    first, last = shown["tiny", "nearest-first"]["demo_ids"], shown["tiny", None]["demo_ids"]
    assert first == last[::-1]
    assert sorted(shown["tiny", "shuffled"]["demo_ids"]) == sorted(first)
    kept = 6 - shown["short", None]["dropped"]
    assert 0 < kept < 6
    assert shown["short", None]["demo_ids"] == last[-kept:]
    assert shown["short", "nearest-first"]["demo_ids"] == first[:kept]
    assert "Demonstrations dropped from prompts" in Path("results/tables/try.md").read_text()


@pytest.mark.parametrize(
    ("generation", "task", "answer"),
    [
        (" red, blue", "vqa", "red"),
        ("redQuestion:Is", "vqa", "red"),
        ("2 Short answer", "vqa", "2"),
        ("Short sleeved", "vqa", "Short sleeved"),
        (" Answering machine", "vqa", "Answering machine"),
        ("Question:What is", "vqa", ""),
        ("1,000", "vqa", "1,000"),
        ('A "red" bus, parked.Output:A', "caption", "A red bus, parked."),
    ],
)
def test_where_an_answer_ends(generation, task, answer):
    assert TASKS[task].papers_cut(generation) == answer
