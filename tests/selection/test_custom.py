"""Selectors and lists that users bring, through the workflow."""

from pathlib import Path

import pytest

from mmices.errors import InputError
from tests.project import read_lines, write_lines


@pytest.fixture
def own(project):
    project.experiment.update(models=["copy-last"], methods=["own"])
    project.config["methods"] = {"own": {"function": "own.py:pick", "features": []}}
    return project


def selector(body):
    Path("own.py").write_text(f"def pick(query, support, shots, rng):\n    {body}\n")


def chosen(project, method="own"):
    return [row["demo_ids"] for row in project.predictions() if row["method"] == method]


def test_a_selector_gets_the_cached_features(own):
    selector("return (-support.image_similarity(query)).argsort(kind='stable')")
    own.config["methods"]["own"].update(features=["image"], order="nearest-last")
    own.experiment["methods"] = ["own", "rices"]
    own.run()
    assert chosen(own) == chosen(own, "rices")


def test_editing_a_selector_or_what_it_imports_reruns_it_and_a_comment_does_not(own):
    Path("own_rows.py").write_text("ROWS = [0, 1]\n")
    selector("import runpy, own_rows; return runpy.run_path('own_rows.py')['ROWS']")
    own.run()
    assert chosen(own)[0] == ["0-0", "0-1"]
    Path("own.py").write_text("# a remark\n" + Path("own.py").read_text())
    assert not own.run()
    Path("own_rows.py").write_text("ROWS = [1, 0]\n")
    own.run()
    assert chosen(own)[0] == ["0-1", "0-0"]


@pytest.mark.parametrize(
    ("function", "statement", "edited"),
    [
        ("lib/own.py:pick", "from lib.util import ROWS", "lib/util.py"),
        ("lib/own.py:pick", "from util import ROWS", "lib/util.py"),
        ("lib.own:pick", "from . import util; ROWS = util.ROWS", "lib/util.py"),
        ("lib.own:pick", "from .deep import ROWS", "lib/deep/rows.py"),
        ("lib.own:pick", "import lib.deep.rows as r; ROWS = r.ROWS", "lib/deep/rows.py"),
    ],
)
def test_every_form_of_import_is_watched(own, function, statement, edited):
    Path("lib/deep").mkdir(parents=True)
    Path("lib/deep/__init__.py").write_text("from ..deep.rows import ROWS\n")
    for name in ("lib/util.py", "lib/deep/rows.py", "lib/unused.py"):
        Path(name).write_text("ROWS = [0, 1]\n")
    Path("lib/own.py").write_text(f"{statement}\ndef pick(query, support, shots, rng):\n    return ROWS\n")
    own.config["methods"]["own"]["function"] = function

    def scores():
        plan = own.plan()
        return plan.paths.scores(plan.goals.cells[0])

    before = scores()
    Path("lib/unused.py").write_text("ROWS = []\n")
    assert scores() == before
    Path(edited).write_text("ROWS = [1, 0]\n")
    assert scores() != before


def test_a_selector_names_the_data_that_it_reads(own):
    selector("return map(int, open('rows.txt').read())")
    own.config["methods"]["own"]["reads"] = ["rows.txt"]
    with pytest.raises(InputError, match=r"rows\.txt does not exist"):
        own.run()
    for rows in ("01", "10"):
        Path("rows.txt").write_text(rows)
        own.run()
        assert chosen(own)[0] == [f"0-{row}" for row in rows]


def test_a_selector_that_is_edited_while_its_job_waits_is_refused(own):
    selector("return [0, 1]")
    own.after["read_dataset"] = lambda: selector("return [2, 3]")
    with pytest.raises(InputError, match=r"own\.py changed after this run was planned"):
        own.run()


def test_a_selector_that_draws_gets_a_cell_per_seed_without_being_asked(own):
    selector("return rng.permutation(len(support))")
    own.experiment["seeds"] = [0, 1]
    own.run()
    assert len(chosen(own)) == 12
    assert chosen(own)[:6] != chosen(own)[6:]


def test_the_querys_own_image_is_taken_out_of_a_selectors_ranking(own):
    write_lines("test.jsonl", [read_lines("train.jsonl")[0]])
    selector("return range(len(support))")
    own.run()
    assert not any(name.startswith("0-") for name in chosen(own)[0])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return [0]", "2 shots need 2 demonstrations, but there are 1"),
        ("return [1, 1]", "stands twice"),
        ("return [0, -1]", "whole numbers from 0 to 23"),
        ("return [0.5, 0.1]", "whole numbers"),
        ("return 1 / 0", r"ZeroDivisionError.*own.py, line 2"),
        ("return support.text_similarity(query)", "add 'text'"),
        ("return (", "cannot read own.py"),
    ],
)
def test_a_faulty_selector(own, body, message):
    selector(body)
    with pytest.raises(InputError, match=message):
        own.run()


def test_lists_from_a_file(own):
    rows = [{"query_id": row["id"], "demo_ids": ["3-1", "5-0", "7-0"]} for row in read_lines("test.jsonl")]
    own.config["methods"]["own"] = {"file": "lists.jsonl"}
    write_lines("lists.jsonl", rows)
    own.run()
    assert chosen(own) == [["3-1", "5-0"]] * 6
    for faulty, message in [
        (rows[1:], "no row for query '12-0'"),
        ([*rows[1:], rows[0] | {"demo_ids": ["x"]}], "line 6: 'x' is not"),
    ]:
        write_lines("lists.jsonl", faulty)
        with pytest.raises(InputError, match=message):
            own.run()
