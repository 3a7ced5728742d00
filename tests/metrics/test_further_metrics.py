"""Token F1, BLEU, ROUGE-L, macro F1, AUC and VL-ICL's rule, against other implementations."""

import json
from pathlib import Path

import numpy as np
import pytest
from nltk.translate.bleu_score import corpus_bleu
from pycocoevalcap.bleu.bleu import Bleu
from sklearn.metrics import f1_score, roc_auc_score

from mmices.metrics.choosing import choice_in
from mmices.metrics.metrics import metric_named
from mmices.metrics.score_file import score_file
from mmices.reporting.entries import Score
from tests.needs import program
from tests.project import write_lines

RNG = np.random.default_rng(0)
WORDS = ["a", "dog", "cat", "runs", "on", "the", "grass"]


def statistics(name, given, references, task=None):
    found = metric_named(name, task).scorer(references, [""] * len(references), None)(given)
    return np.array(found, float).reshape(len(references), -1)


def total(name, given, references, task=None):
    return metric_named(name).total(statistics(name, given, references, task))


def sentences(count):
    return [" ".join(RNG.choice(WORDS, RNG.integers(5, 12))) for _ in range(count)]


@pytest.mark.parametrize(
    ("prediction", "answers", "score"),
    [
        ("The red cat!", ["red dog", "blue"], 40),  # precision 1/3, recall 1/2
        ("red red", ["red"], 200 / 3),
        ("", ["red"], 0),
        ("黑猫", ["白猫"], 50),
    ],
)
def test_token_f1(prediction, answers, score):
    assert total("f1", [prediction], [answers]) == pytest.approx(score)


def test_token_f1_equals_scikit_learns_on_sets_of_words():
    truth, found = RNG.random((2, 50, len(WORDS))) < 0.5
    truth[:, 0] = True
    answers, predictions = ([" ".join(np.array(WORDS)[row]) for row in side] for side in (truth, found))
    wanted = 100 * f1_score(truth, found, average="samples")
    assert total("f1", predictions, [[answer] for answer in answers]) == pytest.approx(wanted)


def test_bleu_is_over_the_corpus():
    program("java")
    predictions = sentences(60)
    references = [[*sentences(2), text[:20] + " grass"] for text in predictions]
    ours = total("bleu4", predictions, references)
    split = [[text.split() for text in texts] for texts in references]
    assert ours == pytest.approx(100 * corpus_bleu(split, [text.split() for text in predictions]))
    whole, each = Bleu(4).compute_score(dict(enumerate(references)), {n: [text] for n, text in enumerate(predictions)})
    assert ours == pytest.approx(100 * whole[3])
    assert statistics("bleu4", predictions, references)[:, 0] == pytest.approx(100 * np.array(each[3]))


def test_rouge_l():
    program("java")
    precision, recall = 3 / 4, 3 / 6  # of "a dog grass"
    wanted = 100 * (1 + 1.2**2) * precision * recall / (recall + 1.2**2 * precision)
    assert total("rouge-l", ["A dog eats grass."], [["a dog runs on the grass"]]) == pytest.approx(wanted)


def test_macro_f1_with_any_weights():
    truth = RNG.choice(["a", "b", "c"], 80)
    found = RNG.choice(["a", "b", "d", ""], 80)
    weights = RNG.integers(0, 3, (3, 80)).astype(float)
    ours = metric_named("macro-f1").over(statistics("macro-f1", found, truth[:, None].tolist()), weights)
    wanted = [100 * f1_score(truth, found, labels=list("abcd"), average="macro", sample_weight=row) for row in weights]
    assert ours == pytest.approx(wanted)


@pytest.mark.parametrize("classes", ["ab", "abcd"])
def test_auc_with_ties_and_any_weights(classes):
    truth = RNG.choice(list(classes), 90)
    spread = RNG.integers(1, 4, (90, len(classes)))
    spread = spread / spread.sum(axis=1, keepdims=True)
    weights = RNG.integers(0, 3, (3, 90)).astype(float)
    given = [dict(zip(classes, row, strict=True)) for row in spread]
    ours = metric_named("auc").over(statistics("auc", given, truth[:, None].tolist()), weights)
    scores = spread[:, 1] if classes == "ab" else spread
    assert ours == pytest.approx(
        [100 * roc_auc_score(truth, scores, multi_class="ovr", sample_weight=row) for row in weights]
    )


def test_a_corpus_metrics_interval_is_that_of_resampling_the_images():
    truth = RNG.choice(["a", "b"], 300)
    found = np.where(RNG.random(300) < 0.6, truth, "a")
    images = np.arange(300) // 2
    estimate, low, high = Score(
        metric_named("macro-f1"), [statistics("macro-f1", found, truth[:, None].tolist())], images
    ).interval()
    rows = [(2 * RNG.integers(150, size=150)[:, None] + [0, 1]).ravel() for _ in range(300)]
    plain = [100 * f1_score(truth[row], found[row], average="macro") for row in rows]
    assert estimate == pytest.approx(100 * f1_score(truth, found, average="macro"))
    assert [low, high] == pytest.approx(np.percentile(plain, [2.5, 97.5]), abs=1.2)


@pytest.mark.parametrize(
    ("task", "generation", "answer", "score"),
    [
        ("operator_induction", "It is 12.\n3", "12", 100),
        ("operator_induction", "-4", "-4", 0),
        ("operator_induction_interleaved", "-4", "4", 100),
        ("clevr", "3 objects", "3", 0),
        ("textocr", " Stop. Go", "STOP", 100),
        ("textocr", "a.b\nc", "a.b", 100),
        ("textocr", ".com", ".com", 100),
        ("matching_mi", "", "No", 100),
        ("matching_mi", "eyes", "Yes", 100),
    ],
)
def test_vl_icl_keeps_its_faults(task, generation, answer, score):
    assert total("vl-icl", [generation], [[answer]], task) == score


@pytest.mark.parametrize(
    ("reply", "choice"),
    [
        ("Sea.", "sea"),
        ("It is a sea lion, I think", "sea lion"),
        ("Baseball diamond", "baseball_diamond"),
        ("golf course", "golfcourse"),
        ("sea or sea lion", ""),
        ("seals", ""),
        ("", ""),
        ("A) Walter", "A"),
        ("A dog", ""),
        ("A sea", "sea"),
    ],
)
def test_a_reply_is_mapped_to_the_one_choice_that_it_names(reply, choice):
    assert choice_in(reply, ("sea", "sea lion", "baseball_diamond", "golfcourse", "A")) == choice


def test_scoring_a_file_by_auc_and_by_a_function():
    rows = [(-1, "yes"), (-2, "no"), (-3, "yes"), (-4, "no")]
    write_lines(
        "f.jsonl", [{"prediction": "yes", "answers": a, "log_probabilities": {"yes": p, "no": -2}} for p, a in rows]
    )
    Path("own.py").write_text("def short(prediction, answers): return 10 * len(answers[0])")
    assert score_file(Path("f.jsonl"), "auc", None)["score"] == 75
    assert json.dumps(score_file(Path("f.jsonl"), "own.py:short", None)["scores"]) == "[30.0, 20.0, 30.0, 20.0]"
