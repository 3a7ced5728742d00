"""What each kind of change costs, counted in prompts that a model answers. There are 6 queries."""

import errno
import json
import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from mmices.backends.engines import fast
from mmices.errors import InputError
from mmices.inference import stage
from tests.goldens import GOLDENS, spec
from tests.project import read_lines, stored_predictions, table, write_lines


@pytest.fixture
def done(project):
    shutil.copy(GOLDENS / "of4b/checkpoint.pt", "checkpoint.pt")
    project.config["models"]["tiny"]["checkpoint"] = "checkpoint.pt"
    project.experiment.update(methods=["random", "rices", "mmices"], shots=[3])
    assert project.computed_by() == 18
    return project


def test_nothing_changed_and_a_deleted_table(done):
    before = table()
    assert done.run() == set()
    shutil.rmtree("results/tables")
    shutil.rmtree("results/work")
    shutil.rmtree("results/cache")
    assert done.run() == {"draw_table", "draw_figure"}
    assert table() == before


def test_another_table_of_the_same_cells(done):
    done.config["experiments"]["part"] = done.experiment | {"methods": ["rices"]}
    assert done.run("part") == {"draw_table", "draw_figure"}


def test_a_table_follows_its_config_there_and_back(done):
    before = table()
    done.experiment["methods"] = ["rices"]
    assert done.run() == {"draw_table", "draw_figure"}
    assert len(table()) == 1
    done.experiment["methods"] = ["random", "rices", "mmices"]
    done.run()
    assert table() == before


def test_a_grown_grid(done):
    done.experiment["seeds"] = [0, 1]
    assert done.computed_by() == 6
    assert (done.ran.count("infer"), done.ran.count("score")) == (1, 1)
    done.experiment["shots"] = [3, 5]
    assert done.computed_by() == 4 * 6
    done.config["models"]["other"] = spec("of3b")
    done.experiment["models"] = ["tiny", "other"]
    assert done.computed_by() == 8 * 6
    assert not {"extract_features", "select", "write_prompts", "read_dataset"} & set(done.ran)
    assert done.ran.count("score") == 8


def test_another_k(done):
    done.experiment["k"] = [20]
    assert [cell.method for cell in done.plan().pending_cells] == ["mmices"]
    assert 0 < done.computed_by() <= 6
    assert "extract_features" not in done.ran


def test_another_metric_only_rescores(done):
    done.config["datasets"]["mine"]["metric"] = "exact"
    assert done.run() == {"check_metric", "score", "draw_table", "draw_figure"}


def test_a_changed_question_image_or_answer(done):
    rows = read_lines("test.jsonl")
    write_lines("test.jsonl", [rows[0] | {"question": "Why?"}, *rows[1:]])
    assert done.computed_by() == 3
    Image.new("RGB", (40, 32), "green").save("photos/13.png")
    assert done.computed_by() == 6
    write_lines(
        "test.jsonl",
        [
            row | {"answers": [one["prediction"] or "x" for one in done.predictions() if one["query_id"] == row["id"]]}
            for row in read_lines("test.jsonl")
        ],
    )
    assert done.computed_by() == 0
    assert float(table()[0]["mean"]) > 50


def test_changed_weights(done):
    state = torch.load("checkpoint.pt")
    state["perceiver.latents"] *= -1
    torch.save(state, "checkpoint.pt")
    assert done.computed_by() == 18


@pytest.mark.parametrize(
    "change",
    [
        {"beams": 2},
        {"max_new_tokens": {"vqa": 2}},
        {"dtype": "bfloat16"},
        {"template": {"vqa": {"example": "{image}{question}{answer}"}}},
    ],
    ids=str,
)
def test_changed_decoding_or_template(done, change):
    done.config["models"]["tiny"] |= change
    assert done.computed_by() == 18


def test_the_same_bytes_written_again_change_nothing(done):
    Path("test.jsonl").write_bytes(Path("test.jsonl").read_bytes())
    assert done.run() == set()


def test_a_grown_grid_after_the_working_files_were_deleted(done):
    shutil.rmtree("results/work")
    done.experiment["seeds"] = [0, 1]
    assert done.computed_by() == 6
    assert (done.ran.count("infer"), done.ran.count("score")) == (1, 1)


def test_another_count_of_zero_shot_demonstrations(project):
    project.experiment["shots"] = [0]
    project.run()
    project.config["models"]["tiny"]["zero_shot_demonstrations"] = 3
    assert project.computed_by() == 6
    assert len(project.predictions()[0]["demo_ids"]) == 3


@pytest.mark.parametrize("suffix", [".jfif", ".picture", ""])
def test_a_changed_image_of_any_suffix_in_a_published_layout(project, suffix):
    splits = ["train"] * 3 + ["test"] * 2
    entries = [
        {"filename": f"{number}{suffix}", "split": split, "sentences": [{"raw": "a b"}]}
        for number, split in enumerate(splits)
    ]
    Path("splits.json").write_text(json.dumps({"images": entries}))
    for number in range(5):
        Path(f"photos/{number}.png").rename(f"photos/{number}{suffix}")
    layout = {"layout": "karpathy", "path": ".", "images": "photos", "splits": "splits.json", "metric": "exact"}
    project.config["datasets"]["mine"] = layout
    project.run()
    Image.new("RGB", (40, 32), "green").save(f"photos/4{suffix}", "JPEG")
    assert project.computed_by() == 1


def test_a_moved_or_copied_working_folder(done, tmp_path_factory, monkeypatch):
    moved = Path.cwd().rename(tmp_path_factory.mktemp("moved") / "my work")
    monkeypatch.chdir(moved)
    assert done.run() == set()
    monkeypatch.chdir(shutil.copytree(moved, moved.with_name("copy"), copy_function=shutil.copyfile))
    monkeypatch.setattr(fast, "generate", None)
    assert done.computed_by() == 0


def test_shards_give_the_answers_of_one_job(done):
    before = done.predictions()
    for folder in ("predictions", "generations", "scores", "work/batches", "tables"):
        shutil.rmtree(f"results/{folder}")
    done.config["slurm"] = {"job_minutes": 1e-12}
    assert done.computed_by() == 18
    assert (done.ran.count("encode_images"), done.ran.count("infer")) == (1, 6)
    assert done.predictions() == before


@pytest.mark.parametrize("rows", [[0, 0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5]], ids=["duplicate", "missing"])
def test_a_shard_with_a_duplicate_or_missing_query_is_refused(project, monkeypatch, rows):
    blocks = stage._answers
    monkeypatch.setattr(stage, "_answers", lambda *arguments: (block.take(rows) for block in blocks(*arguments)))
    with pytest.raises(InputError, match=r"has [02] predictions, not one"):
        project.run()


def test_an_interrupted_job_resumes(project, monkeypatch):
    generate = fast.generate

    def interrupted(*arguments, trunk):
        batches = generate(*arguments, budget=1)
        yield next(batches)
        yield next(batches)
        raise InputError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(fast, "generate", interrupted)
        with pytest.raises(InputError, match="stopped"):
            project.run()
    assert stored_predictions() == 2
    assert project.computed_by() == 4


@pytest.mark.slow
def test_a_disk_that_fills_at_any_write_leaves_nothing_that_passes_for_finished(project, monkeypatch):
    """Each write fails half-way once, and the run is started again, until it gets through."""
    project.experiment.update(methods=["random", "mmices"])
    project.run()
    wanted = table(), project.predictions()
    shutil.rmtree("results")
    sync, failed = os.fsync, set()

    def full(descriptor):
        path = Path(os.readlink(f"/proc/self/fd/{descriptor}"))  # noqa: PTH115
        place = (path.parent, len(list(path.parent.glob("[!.]*"))))
        if "results" in path.parts and place not in failed:
            failed.add(place)
            os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", full)
    messages = []
    while True:
        try:
            project.run()
            break
        except InputError as error:
            messages.append(str(error))
    assert len(messages) > 15
    assert all("the disk is full" in message for message in messages)
    assert (table(), project.predictions()) == wanted
    assert all(pq.read_table(file).num_rows for file in Path("results").rglob("*.parquet"))
    assert not list(Path("results").rglob("*.partial"))


def test_captions_are_retrieved_with_the_models_own_drafts(project):
    project.config["datasets"]["mine"]["task"] = "caption"
    project.experiment.update(
        models=["copy-last"], methods=["random", "text"], shots=[1], draft_shots=[1], seeds=[0, 1]
    )
    project.run()
    rows = project.predictions()
    drafts = [row["prediction"] for row in rows if (row["method"], row["seed"]) == ("random", 0)]
    assert [row["prediction"] for row in rows if row["method"] == "text"] == drafts
    assert len(set(drafts)) > 1
    assert project.ran.count("infer_locally") == 2
    assert [row["draft_shots"] for row in table()] == ["", "1"]
