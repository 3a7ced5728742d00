"""What counts as the same answer."""

import unicodedata
from pathlib import Path

import pytest

from mmices.config.loading import load_config
from mmices.metrics.metrics import METRICS
from mmices.metrics.score_file import score_file
from tests.needs import nltk_data
from tests.project import read_lines, table, write_lines

EQUAL = [
    ("猫。", "猫"),
    ("红，白", "红白"),  # noqa: RUF001
    ("बिल्ली।", "बिल्ली"),
    ("३", "3"),
    ("ＡＢ１２", "ab12"),  # noqa: RUF001
    (unicodedata.normalize("NFD", "Café"), "café"),
    ("STRASSE", "Straße"),
    ("ice\xa0cream", "ice cream"),
    ("ice\t cream", "ice cream"),
    ("Yes!", "yes"),
    ('"A".', "a"),
    ("2", "2.0"),
    ("2.50 m.", "2.5 m"),
    (".5", "0.5"),
    ("1,000", "1000"),
    ("\u22124", "-4"),
    ("U.S.A.", "USA"),
    ("don\u2019t", "don't"),
    ("enlarged, fluid-filled", "enlarged fluid filled"),
    ("[10, 20]", "10,20"),
    ("?", "?"),
]
DIFFERENT = [
    ("34 cm", "3.4 cm"),
    ("5", ".5"),
    ("-4", "4"),
    ("-0.5", "0.5"),
    ("(-4)", "4"),
    ("20", "2.0"),
    ("007", "7"),
    ("1,5", "15"),
    ("3/4", "34"),
    ("3/4", "3:4"),
    ("10²", "102"),
    ("1.10.2020", "1.1.2020"),
    ("50%", "50"),
    ("O-", "O"),
    ("C++", "C"),
    ("C#", "C"),
    ("café", "cafe"),
    ("कल", "काल"),
    ("?", "!"),
    ("", ""),
]


def test_exact_through_mmices_score():
    write_lines("a.jsonl", [{"prediction": one, "answers": [other, "else"]} for one, other in EQUAL + DIFFERENT])
    scores = score_file(Path("a.jsonl"), "exact", load_config().downloads)["scores"]
    assert list(zip(EQUAL + DIFFERENT, scores, strict=True)) == [
        *((pair, 100) for pair in EQUAL),
        *((pair, 0) for pair in DIFFERENT),
    ]


def test_gqa_keeps_the_papers_rule_under_its_own_name():
    assert load_config().datasets["gqa"].metric == ("gqa",)
    score = METRICS["gqa"].scorer([["3.4"], ["yes"], ["yes"]], [""] * 3, None)
    assert score(["34", "Yes.", "Yes!"]) == [100, 100, 0]


def test_okvqa_ignores_letter_case():
    nltk_data()
    score = METRICS["okvqa"].scorer([["surf"] * 10] * 2, [""] * 2, load_config().downloads)
    assert score(["Surfing.", "surfing"]) == [100, 100]


@pytest.mark.parametrize(
    ("answers", "metric"),
    [(["sofa", "couch", "settee", "divan"], "exact"), (["sofa"] * 7 + ["couch"] * 3, "vqa"), (["", "sofa"], "exact")],
)
def test_votes_are_told_from_accepted_answers(project, answers, metric):
    for name in ("train.jsonl", "test.jsonl"):
        write_lines(name, [row | {"answers": answers} for row in read_lines(name)])
    project.experiment["models"] = ["copy-last"]
    project.run()
    assert [(row["metric"], row["mean"]) for row in table()] == [(metric, "100.0")]


def test_queries_without_answers_get_predictions_and_no_score(project):
    write_lines(
        "test.jsonl", [{key: row[key] for key in ("id", "image", "question")} for row in read_lines("test.jsonl")]
    )
    project.experiment.update(methods=["random", "rices"], shots=[1, 2], seeds=[0, 1])
    project.config["mlflow"] = {"uri": f"sqlite:///{Path('mlflow.db').absolute()}"}
    project.run("try", "report", tracking=True)
    assert {(row["mean"], row["std"], row["difference"], row["metric"]) for row in table()} == {("", "", "", "")}
    assert "No score on 6 queries without answers" in Path("results/tables/try.md").read_text()
    assert {row["score"] for row in project.predictions()} == {None}
    assert len({row["prediction"] for row in project.predictions()}) > 3
    assert '"runs"' in Path("results/work/logged/tiny.json").read_text()
