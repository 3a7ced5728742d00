"""Every metric against the official scorers' values, item by item."""

import json
import os
import shutil
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import nltk
import pytest

from mmices.config.loading import load_config
from mmices.errors import InputError
from mmices.metrics import stemming
from mmices.metrics.captions import tokenise
from mmices.metrics.diagnostics import copy_rates, degenerate
from mmices.metrics.metrics import METRICS
from mmices.metrics.stemming import load_stemmer
from mmices.metrics.vqa import normalise
from mmices.tasks import TASKS
from tests.goldens import GOLDENS
from tests.needs import nltk_data, outside_data, program
from tests.project import mmices, write_lines
from tests.server import serve

RULES = {"vqa": "open_flamingo", "vqa-official": "official"}


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    return load_config(
        overrides={"downloads": {"folder": str(tmp_path_factory.mktemp("data")), "mirror": "http://127.0.0.1:9"}}
    ).downloads


def score(metric, predictions, answers, downloads=None):
    return METRICS[metric].scorer(answers, ["row"] * len(answers), downloads)(predictions)


def stored(name):
    return json.loads((outside_data("scoring") / name).read_text())


def check_vqa(metric, folder, name, wanted, downloads=None, change=str):
    annotations = {one["question_id"]: one for one in stored(f"{folder}/annotations.json")["annotations"]}
    rows = stored(f"{folder}/predictions_{name}.json")
    answers = [[given["answer"] for given in annotations[row["question_id"]]["answers"]] for row in rows]
    scores = score(metric, [change(row["answer"]) for row in rows], answers, downloads)
    assert {str(row["question_id"]): value for row, value in zip(rows, scores, strict=True)} == pytest.approx(
        wanted["per_question"], abs=0.006
    )
    assert fmean(scores) == pytest.approx(wanted["overall"], abs=0.006)
    for key, field in (("perQuestionType", "question_type"), ("perAnswerType", "answer_type")):
        for kind, value in wanted.get(key, {}).items():
            own = [one for row, one in zip(rows, scores, strict=True) if annotations[row["question_id"]][field] == kind]
            assert fmean(own) == pytest.approx(value, abs=0.006)


@pytest.mark.parametrize("metric", RULES)
def test_tricky_cases(metric):
    cases = json.loads((GOLDENS.parent / "vqa_tricky_cases.json").read_text())
    assert score(metric, [case["prediction"] for case in cases], [case["answers"] for case in cases]) == pytest.approx(
        [case[RULES[metric]] for case in cases]
    )
    assert [normalise(case["prediction"]) for case in cases] == [case["normalized_prediction"] for case in cases]


@pytest.mark.parametrize("metric", RULES)
@pytest.mark.parametrize(
    ("folder", "name"), [("vqav2", "annotator1"), ("textvqa", "llava"), ("okvqa", "pica"), ("okvqa", "llama2")]
)
def test_vqa(metric, folder, name):
    wanted = stored(f"{folder}/expected_{name}.json")
    check_vqa(metric, folder, name, wanted.get("as_is", wanted)[RULES[metric]])


@pytest.mark.parametrize(
    ("prediction", "answers", "ours", "official"),
    [
        ("Black.", ["black"] * 10, 100, 0),
        ("none", ["none"] + ["red"] * 9, 30, 30),
        ("", ["a"] * 10, 100, 0),
        ("yes", ["yes"] * 10, 100, 100),
        *(
            ("x", ["x"] * matches + ["y"] * (10 - matches), value, value)
            for matches, value in enumerate([0, 30, 60, 90, 100])
        ),
    ],
)
def test_known_pitfalls(prediction, answers, ours, official):
    assert [score(metric, [prediction], [answers])[0] for metric in RULES] == [ours, official]


@pytest.mark.parametrize("name", ["pica", "llama2"])
def test_okvqa(name, downloads):
    nltk_data()
    wanted, stem = stored(f"okvqa/expected_{name}.json"), load_stemmer(downloads)
    check_vqa("okvqa", "okvqa", name, wanted["stemmed"]["open_flamingo"], downloads)
    check_vqa("vqa-official", "okvqa", name, wanted["stemmed"]["official"], change=stem)
    rows = stored(f"okvqa/predictions_{name}.json")
    assert {
        str(row["question_id"]): stem(row["answer"]) for row in rows if stem(row["answer"]) != row["answer"]
    } == wanted["changed_by_stemming"]


def test_stems(downloads):
    nltk_data()
    rows, stem = stored("okvqa/stemming_pairs.json")["rows"], load_stemmer(downloads)
    assert [(raw, stem(TASKS["vqa"].papers_cut(raw))) for raw, _, _ in rows] == [
        (raw, wanted) for raw, _, wanted in rows
    ]
    assert score("okvqa", ["racing"], [["race"] * 10], downloads) == [100]


@pytest.mark.slow
def test_the_table_of_lemmas_is_wordnets():
    nltk_data()
    Path("results").mkdir()
    load_stemmer(load_config().downloads)
    lemmas = stemming._verb_lemmas()
    words = {word for word in nltk.corpus.wordnet.words() if word.endswith("ing")} | {"running", "dying", "zzzing"}
    assert len(words) > 3000
    assert all(lemmas.get(word, word) == nltk.WordNetLemmatizer().lemmatize(word, "v") for word in words)
    assert len(list(Path("results/cache/nltk").iterdir())) == 1


@pytest.mark.slow
def test_nltks_data_is_downloaded_where_none_is_installed(downloads):
    nltk_data()
    load_stemmer(downloads)
    for resource in ("tokenizers/punkt_tab", "taggers/averaged_perceptron_tagger_eng", "corpora/wordnet"):
        found = Path(nltk.data.find(f"{resource}/").path)
        shutil.make_archive(found.name, "zip", found.parent, found.name)
    write_lines("a.jsonl", [{"prediction": "racing dogs", "answers": ["race dog"] * 10}])
    with serve(Path.cwd()) as server:
        Path("my.yaml").write_text(f"downloads: {{mirror: '{server.url}'}}")
        command = ["score", "a.jsonl", "--metric", "okvqa", "--configfile", "my.yaml"]
        for _ in range(2):
            done = mmices(*command, env=os.environ | {"NLTK_DATA": "", "HOME": str(Path.cwd())}, umask=0o002)
            assert json.loads(done.stdout)["score"] == 100
    assert len(server.requests) == 3


@pytest.mark.parametrize("name", ["raw", "cleaned"])
def test_gqa(name):
    """The official scorer needs cleaned predictions; ours cleans them, and keeps those that begin with 'Short'."""
    questions, rows = stored("gqa/testdev_balanced_questions.json"), stored(f"gqa/predictions_llava_{name}.json")
    scores = score(
        "exact",
        [TASKS["vqa"].papers_cut(row["prediction"]) for row in rows],
        [[questions[row["questionId"]]["answer"]] for row in rows],
    )
    wanted = stored("gqa/expected.json")["cleaned"]
    assert {row["questionId"]: value / 100 for row, value in zip(rows, scores, strict=True)} == wanted["per_question"]
    assert fmean(scores) == pytest.approx(wanted["accuracy"])


@pytest.mark.parametrize("name", ["vinvl_large", pytest.param("magic", marks=pytest.mark.slow)])
def test_cider(name):
    program("java")
    references, rows = defaultdict(list), stored(f"coco/predictions_{name}.json")
    for entry in stored("coco/captions_karpathy_test.json")["annotations"]:
        references[entry["image_id"]].append(entry["caption"])
    scores = score("cider", [row["caption"] for row in rows], [references[row["image_id"]] for row in rows])
    wanted = stored(f"coco/expected_{name}.json")
    assert {str(row["image_id"]): value / 100 for row, value in zip(rows, scores, strict=True)} == pytest.approx(
        wanted["CIDEr_per_image"], abs=1e-7
    )
    assert fmean(scores) == pytest.approx(100 * wanted["CIDEr"])


def test_tokenisation():
    program("java")
    captions, wanted = zip(*stored("coco/ptb_tokenization.json"), strict=True)
    assert tuple(tokenise(captions)) == wanted


@pytest.mark.parametrize("space", ["\n", "\r", "\u2028", "\x0b\x0c\x85"])
def test_a_line_break_shifts_no_caption(space):
    program("java")
    captions = ["red bus on wet road", "two cats under one blanket", "a third"]
    assert score(
        "cider", [captions[0].replace(" ", space, 1), captions[1], ""], [[one] for one in captions]
    ) == pytest.approx([1000, 1000, 0])


def test_a_missing_or_failing_java_is_named(monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    with pytest.raises(InputError, match="needs Java"):
        tokenise(["a"])
    Path("java").write_text("#!/bin/sh\necho Could not reserve heap\nexit 1\n")
    Path("java").chmod(0o755)
    with pytest.raises(InputError, match=r"status 1.*Could not reserve heap"):
        tokenise(["a"])


def test_a_single_answer_is_never_scored_by_leaving_it_out():
    assert TASKS["vqa"].default_metric([["a"] * 10, ["a"]]) == "exact"
    assert TASKS["vqa"].default_metric([["a"] * 10]) == "vqa"
    with pytest.raises(InputError, match="Use the metric 'exact'"):
        score("vqa", ["a"], [["a"]])


def test_degenerate_output():
    varied, answers = [f"thing {number}" for number in range(20)], [[str(number)] for number in range(20)]
    assert degenerate(varied, varied, answers) is None
    assert degenerate(["yes"] * 20, ["yes"] * 20, [["yes"]] * 20) is None
    assert (
        degenerate(["junk"] * 20, ["junk"] * 20, answers) == "20 of 20 predictions are the same string, such as 'junk'"
    )
    assert "11 of 20 predictions are empty" in degenerate([""] * 11 + varied[:9], varied, answers)
    stutters = [f"{word} " * 5 for word in "abcdefghijklmnopqrst"]
    assert "repeat one piece" in degenerate(stutters, stutters, answers)


def test_copy_rates():
    assert copy_rates(["Red.", "blue", "green", "x"], [["red", "blue"]] * 3 + [[]]) == (50, 25)
