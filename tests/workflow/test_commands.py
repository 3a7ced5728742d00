"""The commands that need no Snakemake."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mmices.cli import app
from mmices.errors import InputError
from mmices.results import read_result
from mmices.store.predictions import find
from tests.goldens import CASES, GOLDENS, expected, golden, requests, spec
from tests.needs import ROOT
from tests.project import mmices, write_lines


def call(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("name", ["of3b", "idefics-instruct"])
def test_generate(project, name):
    project.config["models"]["tiny"] = spec(name)
    project.save()
    rows = [
        {
            "id": one.id,
            "prompt": one.text,
            "images": [image.path for image in one.images],
            "max_new_tokens": one.max_new_tokens,
        }
        for one in requests(golden(name).model)
    ]
    write_lines("prompts.jsonl", rows)
    assert call("generate", "prompts.jsonl", "--model", "tiny", "--configfile", "my.yaml") == [
        {"id": case["id"], "text": wanted["beam"]["text"], "tokens": wanted["beam"]["tokens"]}
        for case, wanted in zip(CASES, expected(name), strict=True)
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": []}, "has 1 <image> and 'images' lists 0"),
        ({"max_new_tokens": 0}, "line 1: max_new_tokens"),
        ({"images": "x.png"}, "x.png: No such"),
    ],
)
def test_generate_refuses_a_faulty_row_before_it_looks_for_weights(change, message):
    write_lines("prompts.jsonl", [{"id": 1, "prompt": "<image>", "images": [str(GOLDENS / "images/00.png")]} | change])
    with pytest.raises(InputError, match=message):
        call("generate", "prompts.jsonl", "--model", "of-9b")


def test_score():
    write_lines(
        "a.jsonl", [{"prediction": "Black.", "answers": ["black"] * 10}, {"prediction": "", "answers": [2] * 10}]
    )
    assert call("score", "a.jsonl", "--metric", "vqa") == [{"score": 50, "metric": "vqa", "count": 2, "empty": 1}]
    assert call("score", "a.jsonl", "--metric", "vqa-official", "--per-item")[0]["scores"] == [0, 0]
    Path("a.csv").write_text("Prediction;Answer\n007;7\nNA;na\n")
    assert call("score", "a.csv", "--metric", "exact", "--per-item")[0]["scores"] == [0, 100]


def test_predictions(project):
    project.save()
    with pytest.raises(InputError, match="no results in this folder yet"):
        call("predictions", "try", "--configfile", "my.yaml")
    project.run()
    rows = call("predictions", "try", "--configfile", "my.yaml")
    assert len(rows) == 6
    assert {
        "model": "tiny",
        "dataset": "mine",
        "method": "random",
        "shots": 2,
        "seed": 0,
        "setting": "standard",
    }.items() <= rows[0].items()
    assert {"query_id", "demo_ids", "prediction", "score"} <= rows[0].keys()


def test_results_stored_in_format_1_open_whole():
    """These files are never regenerated: every later version has to read them."""
    stored = GOLDENS.parent / "format-1"
    shutil.copytree(stored / "results", "results")
    wanted = [json.loads(line) for line in (stored / "predictions.jsonl").read_text().splitlines()]
    by_name = call("predictions", "old", "--configfile", stored / "my.yaml")
    by_file = [row for file in Path("results/scores").iterdir() for row in call("predictions", file)]
    assert [{key: row[key] for key in wanted[0]} for row in by_name] == wanted
    assert len(by_file) == len(wanted)
    [chunk] = Path("results/predictions").glob("*/*")
    found = find([chunk.parent], ("0", "g"), read_result(chunk)[0]["key"].to_pylist())
    assert sorted(one.text for one in found.values()) == sorted(
        row["generation"] for row in wanted if row["model"] == "tiny"
    )


def test_an_error_is_one_line_on_standard_error():
    done = mmices("score", "absent.jsonl", "--metric", "vqa", status=1)
    assert (done.stdout, done.stderr) == ("", "Error: absent.jsonl: No such file or directory\n")


@pytest.mark.slow
def test_further_config_files_are_never_dropped(project):
    project.experiment["models"] = ["copy-last"]
    project.write()
    Path("more.yaml").write_text("experiments: {other: {models: copy-last, datasets: mine, methods: fixed, shots: 1}}")
    assert "score" in mmices("run", "other", "-n", "--configfile", "my.yaml", "more.yaml").stdout
    twice = ["--configfile", "my.yaml", "--configfile", "more.yaml", "-s", ROOT / "Snakefile"]
    assert "after one --configfile" in mmices("other", *twice, program="snakemake", status=1).stderr


@pytest.mark.slow
def test_a_failed_run_ends_with_its_cause_and_no_chatter(project):
    Path("selector.py").write_text("def pick(query, support, shots, rng): return 1 / 0")
    project.config["methods"] = {"own": {"function": "selector.py:pick", "features": []}}
    project.experiment.update(models=["copy-last"], methods=["own"])
    said = project.command("run", "try", status=1).stderr
    assert said.count("ZeroDivisionError") == 1
    assert "ZeroDivisionError" in "".join(said.splitlines()[-4:])
    assert "CalledProcessError" not in said and "Building DAG" not in said
