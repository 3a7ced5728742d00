"""What each kind of change costs, counted in prompts that a model answers. There are 6 queries."""

import errno
import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

from mmices import versions
from mmices.errors import InputError
from mmices.inference import answering, engines, stage
from mmices.workflow.jobs import GPU_RULES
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
    assert done.run() == {"draw"}
    assert table() == before


def test_another_table_of_the_same_cells(done):
    done.config["experiments"]["part"] = done.experiment | {"methods": ["rices"]}
    assert done.run("part") == {"draw"}


def test_a_table_follows_its_config_there_and_back(done):
    before = table()
    done.experiment["methods"] = ["rices"]
    assert done.run() == {"draw"}
    assert len(table()) == 1
    done.experiment["methods"] = ["random", "rices", "mmices"]
    done.run()
    assert table() == before


def test_a_grown_grid(done):
    done.experiment["seeds"] = [0, 1]
    assert done.computed_by() == 6
    done.experiment["shots"] = [3, 5]
    assert done.computed_by() == 4 * 6
    done.config["models"]["other"] = spec("of3b")
    done.experiment["models"] = ["tiny", "other"]
    assert done.computed_by() == 8 * 6
    assert not {"features", "select", "prompts", "examples"} & set(done.ran)


def test_another_k(done):
    done.experiment["k"] = [20]
    assert [cell.method for cell in done.plan().answers.pending] == ["mmices"]
    assert 0 < done.computed_by() <= 6
    assert "features" not in done.ran


def test_another_metric_only_rescores(done):
    done.config["datasets"]["mine"]["metric"] = "exact"
    assert done.run() == {"check_scoring", "score", "draw"}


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


def test_changed_code_and_changed_comments(done, monkeypatch, tmp_path_factory, request):
    copy = shutil.copytree(versions.PACKAGE, tmp_path_factory.mktemp("code") / "mmices")
    monkeypatch.setattr(versions, "PACKAGE", copy)

    def forget():
        versions.code_version.cache_clear()
        versions._own_source.cache_clear()

    def edit(name, change):
        (copy / name).write_text(change((copy / name).read_text()))
        forget()

    request.addfinalizer(forget)
    edit("engine/beam.py", lambda text: text.replace("Beam search", "A search") + "\n# a remark\n")
    assert done.run() == set()
    edit("metrics/vqa.py", lambda text: text + "\nCHANGED = 1\n")
    assert not done.run() & set(GPU_RULES)
    edit("selection/methods.py", lambda text: text + "\nCHANGED = 1\n")
    assert done.computed_by() == 0
    assert "select" in done.ran
    edit("engine/beam.py", lambda text: text + "\nCHANGED = 1\n")
    assert {row["stale"] for row in done.predictions()} == {True}
    assert done.computed_by() == 18


def test_a_moved_or_copied_working_folder(done, tmp_path_factory, monkeypatch):
    moved = Path.cwd().rename(tmp_path_factory.mktemp("moved") / "my work")
    monkeypatch.chdir(moved)
    assert done.run() == set()
    monkeypatch.chdir(shutil.copytree(moved, moved.with_name("copy"), copy_function=shutil.copyfile))
    monkeypatch.setattr(answering, "open_engine", None)
    assert done.computed_by() == 0


def test_shards_give_the_answers_of_one_job(done):
    before = done.predictions()
    for folder in ("predictions", "generations", "scores"):
        shutil.rmtree(f"results/{folder}")
    done.config["slurm"] = {"job_minutes": 1e-6}
    assert done.computed_by() == 18
    assert done.ran.count("infer") == 6
    assert done.predictions() == before


@pytest.mark.parametrize("rows", [[0, 0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5]], ids=["duplicate", "missing"])
def test_a_shard_with_a_duplicate_or_missing_query_is_refused(project, monkeypatch, rows):
    blocks = stage._blocks
    monkeypatch.setattr(stage, "_blocks", lambda *arguments: (block.take(rows) for block in blocks(*arguments)))
    with pytest.raises(InputError, match=r"has [02] predictions, not one"):
        project.run()


def test_an_interrupted_job_resumes(project, monkeypatch):
    generate = engines.generate

    def interrupted(*arguments):
        batches = generate(*arguments, budget=1)
        yield next(batches)
        yield next(batches)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(engines, "generate", interrupted)
        with pytest.raises(SystemExit):
            project.run()
    assert stored_predictions() == 2
    assert project.computed_by() == 4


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
        if "runs" not in path.parts and place not in failed:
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
    assert project.ran.count("baseline") == 2
    assert [row["draft_shots"] for row in table()] == ["", "1"]
