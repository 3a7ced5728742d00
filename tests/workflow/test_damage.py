"""Files that were damaged or deleted are made again, or named."""

import re
import shutil
from pathlib import Path

import pytest

from mmices.errors import InputError
from tests.project import table


def truncate(pattern):
    files = [file for file in Path("results").glob(pattern) if file.is_file()]
    assert files
    for file in files:
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    return files


@pytest.fixture
def done(project):
    project.experiment["methods"] = ["rices"]
    project.run()
    return project


@pytest.mark.parametrize(
    "pattern",
    [
        "work/examples/*",
        "work/features/*/*",
        "work/selections/*/*/*",
        "work/prompts/*/*/*",
        "work/models/*",
        "work/weights/*",
        "work/batches/*/*/*.parquet",
        "weights/*",
    ],
)
def test_a_truncated_file_is_named_and_deleting_it_helps(done, pattern):
    before = done.predictions()
    files = truncate(pattern)
    reader = {"features": "select", "selections": "write_prompts", "weights": "check_model", "models": "infer"}
    done.config["datasets"]["mine"]["metric"] = "exact"
    if "batches" not in pattern:
        done.experiment["order"] = ["nearest-last", "nearest-first"]
    options = ["-R", reader.get(pattern.split("/")[1], "score")]
    with pytest.raises(InputError, match="is damaged") as error:
        done.run(options=options)
    assert Path(re.search(r"results/\S+", str(error.value))[0]) in files
    for file in files:
        file.unlink()
    done.run(options=options)
    assert done.predictions()[:6] == before


def test_truncated_caches_and_records_are_made_again(done):
    before = done.predictions()
    for pattern in ("cache/*/*/*", "work/batches/*/*/*.json", "work/drawn/*/*", "work/metrics/*", "work/logged/*"):
        truncate(pattern)
    shutil.rmtree("results/predictions")
    assert done.computed_by(options=["-R", "read_dataset"]) == 6
    assert done.predictions() == before


def test_a_flipped_bit_costs_that_chunks_answers(done, capsys):
    before = done.predictions()
    [chunk] = Path("results/predictions").glob("*/*")
    content = bytearray(chunk.read_bytes())
    content[len(content) // 10] ^= 4
    chunk.write_bytes(content)
    done.run(options=["-R", "infer"])
    assert f"{chunk} is damaged" in (said := capsys.readouterr().err)
    assert said.count("computed 6 of 6") == 1
    assert done.predictions() == before


def test_deleted_generations_are_named_and_made_again(done):
    before = done.predictions()
    shutil.rmtree("results/generations")
    with pytest.raises(InputError, match=r"results/generations/.* has been deleted\. Run its target again"):
        done.predictions()
    assert done.run() == {"check_metric", "score", "draw_table", "draw_figure"}
    assert done.predictions() == before


def test_scenes_are_drawn_again_after_the_cache_is_deleted(project):
    project.experiment.update(datasets=["scenes"], max_queries=2)
    project.run()
    shutil.rmtree("results/cache")
    project.experiment["shots"] = [2, 1]
    assert project.computed_by() == 2
    assert project.ran.count("score") == 1
    assert len(table()) == 2


def test_the_report_says_which_experiment_is_out_of_date(project):
    project.experiment["models"] = ["copy-last"]
    project.config["experiments"]["other"] = project.experiment | {"shots": [1]}
    project.run("try", "other", "report")
    assert "out of date" not in Path("results/report.html").read_text()
    project.config["experiments"]["other"]["shots"] = [3]
    assert project.run("report") == {"draw_report"}
    page = Path("results/report.html").read_text()
    assert "other <span>is out of date</span>" in page
    assert "try <span>is out of date" not in page
    project.run("other", "report")
    assert "out of date" not in Path("results/report.html").read_text()
