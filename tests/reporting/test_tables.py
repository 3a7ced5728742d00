import csv
import io
import json
import re
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev

import pytest

from mmices.cells import Cell, View
from mmices.config.loading import load_config
from mmices.reporting import beside_paper, browser, score_files, score_tables
from mmices.reporting.curves import scores_figure
from mmices.reporting.entries import read_results
from mmices.reporting.latex import latex, latex_text
from mmices.reporting.sheets import Box, Sheet, markdown, plain
from mmices.reporting.table_files import comma_separated
from mmices.reporting.target_results import Entry, TargetResults
from mmices.targets.published import follows_paper, is_full_size
from mmices.workflow.drawings import results_of
from tests.goldens import spec
from tests.project import read_lines, table, write_dataset, write_lines


@pytest.fixture
def telling(project):
    """The question gives the answer away, so that selection by text is perfect."""
    write_dataset(query_images=12)
    for name in ("train.jsonl", "test.jsonl"):
        write_lines(name, [row | {"answers": row["question"][-6:-1]} for row in read_lines(name)])
    project.experiment.update(models=["copy-last"], methods=["random", "fixed", "text"], shots=[0, 2], seeds=[0, 1, 2])
    project.run(figures=True)
    return project


def test_the_table_holds_the_mean_and_deviation_of_the_predictions(telling):
    rows, predictions = {(row["method"], row["shots"]): row for row in table()}, telling.predictions()
    assert list(rows["random", "2"])[:9] == [
        "model",
        "dataset",
        "method",
        "setting",
        "k",
        "draft_shots",
        "shots",
        "mean",
        "std",
    ]
    seeds = [
        fmean(row["score"] for row in predictions if (row["method"], row["shots"], row["seed"]) == ("random", 2, seed))
        for seed in range(3)
    ]
    assert [float(rows["random", "2"][key]) for key in ("mean", "std")] == pytest.approx(
        [fmean(seeds), stdev(seeds)], abs=1e-4
    )
    best = rows["text", "2"]
    assert (best["mean"], best["std"], best["seeds"], best["copied_last"], best["baseline"]) == (
        "100.0",
        "",
        "1",
        "100.0",
        "Random",
    )
    assert 0 < float(best["difference_low"]) < float(best["difference"]) == pytest.approx(100 - fmean(seeds), abs=1e-4)
    assert {shots for _, shots in rows} == {"2"}  # a control has no 0-shot score


def test_zero_shots_are_one_cell_for_all_methods(project):
    project.experiment.update(methods=["random", "rices"], shots=[0])
    assert project.computed_by() == 6
    assert len({(row["mean"], row["difference"]) for row in table()}) == 1


def test_the_best_is_bold_and_significant_or_degenerate_results_are_marked(telling):
    text = Path("results/tables/try.md").read_text()
    fixed, best = (next(line for line in text.splitlines() if f"| {name}" in line) for name in ("Fixed", "Text"))
    assert best.endswith(r"**100.00**\* |")
    assert re.search(r"\d‡ \|$", fixed)
    assert "24 of 24 predictions are the same string" in text
    assert "Holm's correction for 3 comparisons" in text
    tex = Path("results/tables/try.tex").read_text()
    assert r"\textbf{100.00}" in tex and r"\caption{copy-last on mine. " in tex and r"\label{tab:try}" in tex
    assert Path("results/figures/try.pdf").read_bytes().startswith(b"%PDF")


def test_any_two_methods_or_models_are_compared(telling):
    telling.experiment["models"] = ["copy-last", "majority-vote"]
    telling.run()
    rows = table("try.comparisons")
    means = {(row["model"], row["method"]): float(row["mean"]) for row in table()}
    assert len(rows) == 2 * 3 + 3
    for row in rows:
        ours, theirs = (means[row[f"{side}model"], row[f"{side}method"].lower()] for side in ("", "other_"))
        assert float(row["difference"]) == pytest.approx(ours - theirs, abs=1e-3)
    least = min(rows, key=lambda row: float(row["p"]))
    assert float(least["p_holm"]) == pytest.approx(9 * float(least["p"]), rel=0.01)


def figure_of(project):
    project.run()
    plan = project.plan()
    return scores_figure(read_results(results_of(plan.paths, plan.goals.targets[0]).entries), intervals=True)


def test_a_figure_names_a_common_order_once_and_has_no_negative_scores(project):
    write_lines("test.jsonl", [row | {"answers": "never shown"} for row in read_lines("test.jsonl")])
    project.experiment.update(models=["copy-last"], methods=["random", "rices", "mmices"], order="nearest-last")
    figure = figure_of(project)
    [axes] = figure.axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["Random", "RICES", "MMICES"]
    assert "nearest-last" in figure.get_supxlabel()
    low, high = axes.get_xlim()
    assert min(tick for tick in axes.get_xticks() if low <= tick <= high) == 0


@pytest.mark.parametrize("shots", [[2], [1, 2]], ids=["points", "curves"])
def test_a_figure_grows_with_many_long_names(project, shots):
    project.config["methods"] = {
        f"a-method-with-a-rather-long-name-{number}": {"base": "random"} for number in range(7)
    }
    settings = ["standard", "blank-demo-images"]
    project.experiment.update(
        models="copy-last", methods=list(project.config["methods"]), settings=settings, shots=shots
    )
    figure = figure_of(project)
    figure.draw_without_rendering()
    [axes] = figure.axes
    names = figure.legends[0].get_texts() if figure.legends else axes.get_yticklabels()
    boxes = [part.get_window_extent() for part in (axes, *names)]
    assert len(names) == 14
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert min(boxes[0].size) > 1.5 * figure.dpi


def test_a_table_names_what_could_confound_it(project):
    project.experiment.update(models=["copy-last"], methods=["random", "rices", "mmices"], shots=[4])
    project.run()
    text = Path("results/tables/try.md").read_text()
    assert "nearest-last for RICES; nearest-first for MMICES" in text
    assert "2.0 for RICES" in text
    assert "fewer than 10 query images" in text
    assert {(row["low"], row["significant"]) for row in table()} == {("", "")}


def test_a_method_is_compared_with_the_baseline_in_the_same_order(project):
    orders = ["nearest-first", "nearest-last"]
    project.experiment.update(models=["copy-last"], methods=["rices", "mmices"], order=orders)
    project.run()
    compared = [(row["order"], row["baseline"]) for row in table() if row["method"] == "mmices"]
    assert compared == [(order, f"RICES, {order}") for order in orders]


def test_the_reports_browser_keeps_to_its_budget_and_favours_short_prompts(project, monkeypatch):
    write_dataset(query_images=40)
    project.experiment.update(models=["copy-last"], shots=[4, 16])
    project.run()
    plan = project.plan()
    targets = [results_of(plan.paths, plan.goals.targets[0])]
    whole = len(json.dumps(browser.browser_data(targets)))
    monkeypatch.setattr(browser, "BUDGET", whole // 2)
    data = browser.browser_data(targets)
    assert len(json.dumps(data)) < 1.05 * browser.BUDGET
    short, long = (len(group["queries"]) for group in data["groups"])
    assert short > 2 * long > 0


def test_every_output_says_that_it_is_a_subset(project):
    project.experiment.update(models=["copy-last"], max_queries=4)
    project.run()
    assert all(
        "at most 4 queries" in Path(f"results/tables/try.{suffix}").read_text() for suffix in ("csv", "md", "tex")
    )
    assert [row["max_queries"] for row in project.predictions()] == [4] * 4


def test_users_text_stays_text():
    sheet = Sheet("50% of a_b", ["x"], [[[Box("[a|b] <i> \\input{x} & $1\n#~^")]]], 1)
    assert r"| \[a\|b\] \<i\> \\input{x} \& \$1 #\~^ |" in markdown(sheet)
    assert (
        r"{[}a\textbar{}b{]} \textless{}i\textgreater{} \textbackslash{}input\{x\} \& \$1 \#\textasciitilde{}"
        in latex(sheet, "x")
    )
    assert "| [a|b] <i> " in plain(sheet)
    assert latex_text("a\x10\ufffd") == "a??"
    assert r"50\% of a\_b" in latex(sheet, "x")
    assert next(csv.reader(io.StringIO(comma_separated([["=1+1", -1.5, "a,b"]])))) == ["'=1+1", "-1.5", "a,b"]


LABEL = Cell("of-9b", View("okvqa"), "random", 4)


@pytest.mark.parametrize(
    ("label", "overrides", "follows"),
    [
        (LABEL, {}, True),
        (
            LABEL,
            {
                "models": {"of-9b": {"language_model": "/models/mpt-7b", "dtype": "float32"}},
                "datasets": {"okvqa": {"path": "/okvqa"}},
            },
            True,
        ),
        (LABEL, {"models": {"of-9b": {"language_model": "mosaicml/mpt-7b-instruct"}}}, False),
        (LABEL, {"models": {"of-9b": {"beams": 1}}}, False),
        (LABEL, {"datasets": {"okvqa": {"metric": "vqa"}}}, False),
        (Cell("of-9b", View("okvqa", 5000), "random", 4), {}, False),
        (Cell("of-9b", View("okvqa"), "rices", 4, order="shuffled"), {}, False),
        (Cell("of-9b", View("okvqa"), "rices", 4, image_encoder="ViT-B-32/openai"), {}, False),
    ],
)
def test_what_counts_as_the_papers_protocol(label, overrides, follows):
    assert follows_paper(load_config(overrides=overrides), label) == follows


def test_ours_stands_beside_the_papers_only_at_full_size(project, monkeypatch):
    project.config["models"] = {"of-9b": spec("of9b")}
    project.config["datasets"] = {"okvqa": project.config["datasets"]["mine"]}
    project.experiment.update(models=["of-9b"], datasets=["okvqa"], shots=[4])
    plan = project.plan()
    project.run()
    one = TargetResults("table1", "Title", [Entry(LABEL, [plan.paths.scores(plan.goals.cells[0])], follows_paper=True)])
    [facts] = score_tables.ScoreTable(one).results[0].facts
    real_data, real_weights = {"data": {"support": 9009, "queries": 5046}}, {"run": {"weight_bytes": 19e9}}
    assert [is_full_size(facts | change) for change in (real_data, real_weights, real_data | real_weights)] == [
        False,
        False,
        True,
    ]
    with monkeypatch.context() as full:
        full.setattr(beside_paper, "is_full_size", lambda facts: True)
        score_files.write_score_table(one)
    [row] = table("table1.vs-paper")
    assert (row["paper_table"], row["paper_mean"]) == ("1", "39.62")
    assert float(row["difference"]) == pytest.approx(facts["score"] - 39.62, abs=1e-4)
    score_files.write_score_table(one)
    assert not list(Path("results/tables").glob("*vs-paper*"))
