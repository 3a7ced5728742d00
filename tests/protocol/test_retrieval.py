"""Retrieval that cannot work, leaks between the two sides, and mixed precisions."""

import io
import json
from itertools import combinations
from pathlib import Path

import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

import mmices
from mmices.backends.engines import engine
from mmices.datasets.copies import is_copy
from mmices.download.weights import resolve
from mmices.errors import InputError
from mmices.features.text_check import require_distinguishable
from tests.goldens import GOLDENS
from tests.needs import outside_data
from tests.project import GPU_RULES, read_lines, table, write_lines

CHINESE = ["这是什么颜色", "图中有几只猫", "它正在飞翔吗", "背景是什么呢"]
PREAMBLE = "Read this with care before you reply. " * 40


def with_questions(questions):
    for name in ("train.jsonl", "test.jsonl"):
        rows = read_lines(name)
        write_lines(name, [row | {"question": questions[number % len(questions)]} for number, row in enumerate(rows)])


@pytest.mark.parametrize(
    ("questions", "method", "message"),
    [
        (CHINESE, "mmices", "cannot tell 4 of 4 texts from another.*multilingual"),
        ([f"{text} {number}" for number, text in enumerate(CHINESE)], "text", "lacks most characters.*multilingual"),
        ([PREAMBLE + end for end in ("Why?", "Who?")], "mmices", "first 512 tokens.*`instruction`"),
        (["What is it?"], "text-image", "every support example has the same one.*rices"),
    ],
)
def test_texts_that_the_encoder_cannot_tell_apart_are_refused_before_any_gpu_job(project, questions, method, message):
    with_questions(questions)
    project.experiment["methods"] = [method]
    with pytest.raises(InputError, match=message):
        project.run()
    assert not GPU_RULES & set(project.ran)
    project.experiment.update(models=["copy-last"], methods=["rices"])
    assert "draw_table" in project.run()


@pytest.mark.slow
def test_the_papers_text_encoder_passes_real_questions_and_fails_chinese_and_preambles():
    encoder = resolve("sentence-transformers/sentence-t5-base", "folder")
    file = outside_data("samples") / "gqa/train_balanced_questions.json"
    require_distinguishable([entry["question"] for entry in json.loads(file.read_text()).values()], encoder)
    for texts, message in ((CHINESE, "lacks their characters"), ([PREAMBLE + "Why?", PREAMBLE + "Who?"], "first 256")):
        with pytest.raises(InputError, match=message):
            require_distinguishable(texts, encoder)


def saved(image, quality):
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=quality)
    return Image.open(stream).convert("RGB")


def photographs(count):
    files = sorted((outside_data("samples") / "coco/train2014").iterdir())[:count]
    return [Image.open(file).convert("RGB") for file in files]


def test_saved_and_resized_photographs_are_copies_and_other_photographs_are_not():
    photos = photographs(24)
    for photo in photos:
        half = photo.resize((photo.width // 2, photo.height // 2))
        assert all(is_copy(photo, copy) for copy in (saved(photo, 40), saved(half, 75), photo.resize((224, 224))))
    assert not any(is_copy(*pair) for pair in combinations(photos[:10], 2))


@pytest.mark.parametrize(("side", "font_size"), [(256, 100), (256, 14), (1024, 14)])
def test_drawings_that_differ_in_one_digit_stay_distinct(side, font_size):
    def drawn(digit):
        image = Image.new("RGB", (side, side), "white")
        ImageDraw.Draw(image).text((20, 60), f"1 ? {digit}", "black", ImageFont.load_default(font_size))
        return image

    assert not any(is_copy(drawn(one), saved(drawn(other), 85)) for one, other in combinations(range(10), 2))
    assert is_copy(drawn(3), saved(drawn(3), 85))


def test_near_copies_are_kept_out_and_counted_except_under_the_papers_protocol(project):
    for number, photo in enumerate(photographs(12)):
        photo.save(f"photos/{number}.png")
        if number < 3:
            saved(photo.resize((photo.width * 3 // 4, photo.height * 3 // 4)), 70).save(f"photos/{12 + number}.png")
    project.experiment.update(models=["copy-last"], methods=["rices"], shots=[22])

    def leaks():
        project.run()
        rows = project.predictions()
        return sum(f"{int(row['query_id'][:2]) - 12}-0" in row["demo_ids"] for row in rows)

    assert leaks() == 0
    note = (
        "6 of 6 queries have their image in the support set too, 6 as a re-saved or resized copy. Those were kept out"
    )
    assert note in Path("results/tables/try.md").read_text()
    project.experiment["own_image"] = "allow"
    assert leaks() == 6
    assert "Those were allowed" in Path("results/tables/try.md").read_text()
    del project.experiment["own_image"]
    project.config["datasets"]["mine"]["protocol"] = "paper"
    assert leaks() == 6


@pytest.fixture
def listed(project):
    project.config["methods"] = {"own": {"file": "lists.jsonl"}}
    project.experiment.update(models=["copy-last"], methods=["own"], shots=[1])
    return project


def test_a_list_that_names_the_querys_own_image_is_an_error_unless_allowed(listed):
    write_lines("test.jsonl", [read_lines("train.jsonl")[0] | {"id": "q"}])
    write_lines("lists.jsonl", [{"query_id": "q", "demo_ids": ["0-1", "5-0"]}])
    with pytest.raises(InputError, match=r"lists\.jsonl, line 1: '0-1' shows the image of query 'q'.*own_image: allow"):
        listed.run()
    listed.experiment["own_image"] = "allow"
    listed.run()
    assert listed.predictions()[0]["demo_ids"] == ["0-1"]


def test_a_list_beyond_the_subset_names_the_subset(listed):
    names = [row["id"] for row in read_lines("train.jsonl")]
    write_lines("lists.jsonl", [{"query_id": row["id"], "demo_ids": names} for row in read_lines("test.jsonl")])
    listed.experiment["max_support"] = 5
    with pytest.raises(InputError, match="5 support examples that max_support keeps of 24"):
        listed.run()


@pytest.mark.parametrize(("order", "options"), [("nearest-first", {}), (None, {"listed": "nearest-last"})])
def test_what_select_returns_can_be_fed_to_a_file(listed, order, options):
    support = sorted(read_lines("train.jsonl"), key=lambda row: row["id"])
    queries = read_lines("test.jsonl")
    features = [
        mmices.embed_images([f"photos/{row['image']}" for row in side], str(GOLDENS / "clip"))
        for side in (support, queries)
    ]
    chosen = mmices.select("rices", 3, images=tuple(features), order=order)
    lists = [[support[row]["id"] for row in rows] for rows in chosen]
    write_lines(
        "lists.jsonl", [{"query_id": row["id"], "demo_ids": ids} for row, ids in zip(queries, lists, strict=True)]
    )
    listed.config["methods"]["own"] |= options | {"order": "nearest-last"}
    listed.experiment.update(methods=["own", "rices"], shots=[1, 3])
    listed.run()
    ours, theirs = (
        [row["demo_ids"] for row in listed.predictions() if row["method"] == name] for name in ("own", "rices")
    )
    assert ours == theirs


def test_a_seed_that_is_added_on_other_hardware_keeps_the_precision(project, monkeypatch):
    project.config["models"]["tiny"]["dtype"] = "auto"
    for seeds, native in (([0], "float32"), ([0, 1], "bfloat16")):
        monkeypatch.setattr(
            engine, "choose_dtype", lambda name, _, native=native: getattr(torch, native if name == "auto" else name)
        )
        project.experiment["seeds"] = seeds
        assert project.computed_by() == 6
    assert {row["dtype"] for row in project.predictions() + table()} == {"float32"}
    assert "Precision: tiny in float32" in Path("results/tables/try.md").read_text()

    next(Path("results/weights").glob("*.dtype.json")).unlink()
    project.experiment["seeds"] = [0, 1, 2]
    with pytest.raises(InputError, match="tiny has results in bfloat16 and in float32"):
        project.run()
