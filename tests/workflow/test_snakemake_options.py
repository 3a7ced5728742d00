"""Snakemake's own options on our rules, before a run and after it."""

import csv
import io
import re
import shutil
import zipfile
from itertools import pairwise
from pathlib import Path

import pytest

from mmices.errors import InputError
from tests.needs import ROOT
from tests.project import stored_predictions, table

PIPELINE = [
    "read_dataset",
    "extract_features",
    "select",
    "write_prompts",
    "write_batch",
    "infer",
    "score",
    "draw_table",
]


@pytest.fixture
def fresh(project):
    project.experiment["methods"] = ["random", "mmices"]
    return project


@pytest.fixture
def done(fresh):
    fresh.run()
    return fresh


@pytest.fixture(params=["fresh", "done"])
def either(request):
    found = request.getfixturevalue(request.param)
    found.is_done = request.param == "done"
    return found


def printed(project, capsys, *options, target="try"):
    capsys.readouterr()
    assert not project.run(target, options=options)
    return capsys.readouterr().out


def edges(dot):
    names = dict(re.findall(r'(\d+)\[label = "(\w+)', dot))
    return {(names[start], names[end]) for start, end in re.findall(r"(\d+) -> (\d+)", dot)}


def summary(project, capsys):
    rows = csv.DictReader(io.StringIO(printed(project, capsys, "--summary")), delimiter="\t")
    return {row["output_file"]: row for row in rows}


@pytest.mark.parametrize("option", ["--dag", "--rulegraph"])
def test_the_graph_is_the_papers_pipeline(either, capsys, option):
    dot = printed(either, capsys, option)
    assert set(pairwise(PIPELINE)) <= edges(dot)
    if option == "--dag":
        assert all(label in dot for label in ("method: mmices", "k: 8", "setting: standard", "model: tiny"))


def test_the_summary_lists_every_file_with_its_log(either, capsys):
    rows = summary(either, capsys)
    assert sum(name.startswith("results/scores/") for name in rows) == 2
    row = rows["results/tables/try.csv"]
    if either.is_done:
        assert (row["rule"], row["status"], row["plan"]) == ("draw_table", "ok", "no update")
        assert "computed 12 of 12 prompts" in "".join(log.read_text() for log in Path("logs/infer").rglob("*.log"))
        assert all(Path(row["log-file(s)"]).exists() for name, row in rows.items() if "logged" not in name)
        either.experiment["methods"] = ["random"]
        row = summary(either, capsys)["results/tables/try.csv"]
    assert row["plan"] == "update pending"


def test_a_table_by_its_file(either):
    assert ("infer" in either.run("results/tables/try.csv")) != either.is_done
    either.experiment["methods"] = ["mmices"]
    shutil.rmtree(".snakemake")
    assert either.run("./results/tables/try.tex") == {"draw_table"}
    assert len(table()) == 1


def test_the_comparisons_by_their_file(either):
    either.experiment["methods"] = ["random", "rices"]
    either.run("results/tables/try.comparisons.csv")
    Path("results/tables/try.comparisons.csv").unlink()
    assert either.run("results/tables/try.comparisons.csv") == {"draw_table"}
    assert [(row["method"], row["other_method"]) for row in table("try.comparisons")] == [("RICES", "Random")]


@pytest.mark.parametrize(
    ("pattern", "last"),
    [
        ("work/examples/", "read_dataset"),
        ("work/weights/", "download_weights"),
        ("work/features/.*image", "extract_features"),
        ("work/selections/mine/mmices", "select"),
        ("work/selections/mine/checked", "check_selection"),
        ("work/prompts/mine/random", "write_prompts"),
        (r"work/batches/.*\.parquet", "infer"),
        ("scores/.*random", "score"),
    ],
)
def test_any_file_is_a_target(fresh, capsys, pattern, last):
    file = next(name for name in summary(fresh, capsys) if re.match(f"results/{pattern}", name))
    fresh.run(file)
    assert fresh.ran[-1] == last
    assert Path(file).exists()
    assert stored_predictions() == {"infer": 12, "score": 6}.get(last, 0)
    assert not fresh.run(file)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("results/tables/tyr.csv", "did you mean 'try'"),
        ("results/tables/figure2.csv", "figure2 has results/figures/figure2.pdf"),
        (f"results/scores/x.{'0' * 16}.parquet", "not a file that this config makes"),
    ],
)
def test_a_file_that_is_not_made(fresh, file, message):
    with pytest.raises(InputError, match=message):
        fresh.run(file)


def test_forcing_a_rule_runs_it_and_what_follows(either):
    ran = either.run(options=["-R", "score"])
    assert ran == {"score", "draw_table", "draw_figure"} if either.is_done else ran >= set(PIPELINE)
    assert either.computed_by(options=["-R", "select"]) == 0
    assert set(either.ran) == {*PIPELINE[2:], "draw_figure"}
    assert either.run(options=["-f"]) == {"draw_table", "draw_figure"}


def test_forcing_a_check_hides_no_other_work(done):
    done.experiment["shots"] = [2, 3]
    assert done.computed_by(options=["-R", "download_weights"]) == 12
    assert len(table()) == 4


def test_forcing_a_selector_that_reads_an_unnamed_file_reaches_the_table(project):
    Path("own.py").write_text("def pick(query, support, shots, rng):\n    return map(int, open('rows').read())\n")
    project.config["methods"] = {"own": {"function": "own.py:pick", "features": []}}
    project.experiment.update(models=["copy-last"], methods=["own"])
    Path("rows").write_text("01")
    project.run()
    before = table()
    Path("rows").write_text("32")
    project.run(options=["-R", "select", "--until", "select"])
    project.run()
    assert project.predictions()[0]["demo_ids"] == ["1-1", "1-0"]
    assert table() != before


def test_forcing_everything_costs_no_prediction(either):
    assert either.computed_by(options=["-F"]) == (0 if either.is_done else 12)
    assert set(either.ran) >= set(PIPELINE)
    before = table()
    shutil.rmtree("results/work")
    either.experiment["methods"] = ["mmices"]
    assert either.computed_by(options=["-F"]) == 0
    assert "infer" in either.ran
    assert table()[0]["mean"] == before[1]["mean"]


def test_forcing_inference_answers_no_cell_that_is_no_longer_wanted(done, capsys):
    done.experiment["methods"] = ["random"]
    shutil.rmtree("results/work/prompts/mine/mmices")
    done.run(options=["-R", "infer"])
    assert "computed 0 of 6 prompts" in capsys.readouterr().err


def test_until_stops_there_and_shows_no_old_table(either, capsys):
    either.experiment["k"] = [10]
    capsys.readouterr()
    ran = either.run(options=["--until", "select"])
    assert "select" in ran
    assert not ran & set(PIPELINE[3:])
    assert "| Model" not in capsys.readouterr().out
    either.run()
    assert "| Model" in capsys.readouterr().out


@pytest.mark.slow
def test_snakemakes_report(project):
    project.experiment["models"] = ["copy-last"]
    before = project.command("run", "try", "--report", "run.zip", status=1)
    assert "results/tables/try.csv" in before.stderr  # Snakemake reports only on what exists
    project.command("run", "try")
    project.command("run", "try", "--report", "run.zip")
    with zipfile.ZipFile("run.zip") as report:
        assert any(name.endswith("try.csv") for name in report.namelist())
        page = report.read(next(name for name in report.namelist() if name.endswith("report.html"))).decode()
    assert all(rule in page for rule in ("write_prompts", "infer_locally", "draw_table"))


@pytest.mark.slow
def test_lint_finds_no_rule_without_a_log(project):
    lints = project.command("run", "--lint", status=1).stderr
    assert set(re.findall(r"(?m)^    \* (.*):$", lints)) == {"Specify a conda environment or container for each rule."}


@pytest.mark.slow
def test_the_manual_shows_the_rule_graph_that_snakemake_draws(project, capsys):
    drawn = (ROOT / "docs/images/rules.svg").read_text()
    names = dict(re.findall(r"(?s)<title>(\d+)</title>.*?<text[^>]*>(\w+)</text>", drawn))
    shown = {(names[start], names[end]) for start, end in re.findall(r"<title>(\d+)&#45;&gt;(\d+)</title>", drawn)}
    project.config = {}
    now = edges(printed(project, capsys, "--rulegraph", target="table21"))
    assert shown <= now  # the picture leaves out the edges that others imply
    assert set(names.values()) == {rule for edge in now for rule in edge}
