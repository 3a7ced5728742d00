"""Classification and multiple choice, several metrics and breakdowns, through the workflow."""

from pathlib import Path
from statistics import fmean

import pytest
from scipy.special import softmax
from sklearn.metrics import f1_score, roc_auc_score

from mmices.errors import InputError
from mmices.reporting.samples import read_samples
from tests.chat_models import write_parrot
from tests.project import read_lines, table, write_dataset, write_lines

LABELS = ["red", "red shapes in the sky", "qz"]


@pytest.fixture
def labelled(project):
    write_dataset(query_images=6)
    for name in ("train.jsonl", "test.jsonl"):
        rows = read_lines(name)
        write_lines(
            name,
            [{"image": row["image"], "label": LABELS[n % 3], "Kind": "=ab"[n % 2 :]} for n, row in enumerate(rows)],
        )
    project.dataset = project.config["datasets"]["mine"]
    project.dataset["task"] = "choice"
    return project


def samples():
    return [sample for file in Path("results/scores").iterdir() for sample in read_samples(file).values()]


def test_log_probabilities_are_stored_resumed_and_printed(labelled, tmp_path):
    labelled.config["models"]["tiny"] = write_parrot(tmp_path / "parrot", ["red shapes in the"])
    assert labelled.computed_by() == 12
    records = labelled.predictions()
    for record in records:
        scores = record["log_probabilities"]
        assert list(scores) == sorted(LABELS)
        assert record["prediction"] == max(scores, key=scores.get)
        assert record["score"] == 100 * (record["answers"] == [record["prediction"]])
        assert Path(record["image"]).exists()
    assert "Choices were ranked by likelihood for tiny" in Path("results/tables/try.md").read_text()

    labelled.dataset["length"] = "mean"
    assert "infer" not in labelled.run()
    by_mean = labelled.predictions()
    assert [one["log_probabilities"] for one in by_mean] == [one["log_probabilities"] for one in records]
    assert {one["prediction"] for one in records} != {one["prediction"] for one in by_mean} == {LABELS[1]}

    assert labelled.computed_by(options=["-R", "infer"]) == 0
    assert labelled.predictions() == by_mean
    labelled.dataset["choices"] = [*LABELS, "blue"]
    assert labelled.computed_by() == 12


def test_several_metrics_and_a_breakdown_with_intervals(labelled, monkeypatch):
    monkeypatch.setattr("mmices.reporting.statistics.FEWEST_IMAGES", 2)
    Path("metric.py").write_text("def Close(prediction, answers):\n    return len(answers[0])\n")
    labelled.dataset |= {"metric": ["AUC", "macro-f1", "metric.py:Close"], "breakdown": ["Kind", "label"]}
    labelled.experiment["methods"] = ["random", "rices"]
    labelled.run("try", "report")
    rows = {(row["method"], row["metric"], row["part"]): row for row in table()}
    assert len(rows) == 2 * 3 * (1 + 2 + 3)
    for method in ("random", "rices"):
        for part in ("", "Kind=ab"):
            records = [
                one for one in labelled.predictions() if one["method"] == method and part in ("", f"Kind={one['Kind']}")
            ]
            truth = [one["answers"][0] for one in records]
            spread = softmax([list(one["log_probabilities"].values()) for one in records], axis=1)
            wanted = {
                "auc": 100 * roc_auc_score(truth, spread, multi_class="ovr"),
                "macro-f1": 100 * f1_score(truth, [one["prediction"] for one in records], average="macro"),
                "metric.py:Close": fmean(map(len, truth)),
            }
            for metric, mean in wanted.items():
                row = rows[method, metric, part]
                assert float(row["mean"]) == pytest.approx(mean, abs=1e-3)
                assert float(row["low"]) <= mean + 1e-3 <= float(row["high"]) + 2e-3
                assert int(row["queries"]) == len(records)
    ours, theirs = (rows[method, "auc", "Kind=ab"] for method in ("rices", "random"))
    assert float(ours["difference"]) == pytest.approx(float(ours["mean"]) - float(theirs["mean"]), abs=1e-3)
    assert rows["rices", "auc", "label=red"]["mean"] == ""
    for file in ("tables/try.md", "tables/try.tex", "report.html"):
        text = Path("results", file).read_text()
        assert "ROC AUC by Kind" in text and "Macro F1" in text and "mine, ab (6)" in text

    Path("metric.py").write_text("def Close(prediction, answers):\n    return 7\n")
    assert "infer" not in labelled.run()
    assert {row["mean"] for row in table() if row["metric"] == "metric.py:Close"} == {"7.0"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"breakdown": "kinds"}, "breakdown: unknown name 'kinds'; did you mean 'kind'"),
        ({"metric": "metric.py:wrong"}, r"metric.py:wrong returned True .* from 0 to 100"),
        ({"metric": "metric.py:broken"}, r"ZeroDivisionError.*metric.py, line 2"),
        ({"metric": "auc", "task": "vqa", "question": "Why?"}, "needs `task: choice`"),
    ],
)
def test_bad_scoring_is_refused_before_the_model_runs(labelled, change, message):
    Path("metric.py").write_text("def wrong(*_): return True\ndef broken(*_): 1 / 0\n")
    labelled.dataset |= change
    with pytest.raises(InputError, match=message):
        labelled.run()
    assert "infer" not in labelled.ran


def test_generated_replies_are_mapped_or_counted(labelled, tmp_path):
    labelled.dataset["answer_by"] = "generation"
    labelled.config["models"] = {
        "sure": write_parrot(tmp_path / "sure", ["It is", " Qz."]),
        "lost": write_parrot(tmp_path / "lost", ["perhaps"]),
    }
    labelled.experiment["models"] = ["sure", "lost"]
    labelled.run()
    assert {(one["model"], one["prediction"]) for one in labelled.predictions()} == {("sure", "qz"), ("lost", "")}
    assert [(row["mean"], row["unmatched"]) for row in table()] == [("33.3333", "0.0"), ("0.0", "12.0")]
    assert "12 of 24 replies matched no choice" in Path("results/tables/try.md").read_text()
    assert all(sample.text.count("- red shapes in the sky") == 1 for sample in samples())


def test_each_row_may_have_its_own_choices(labelled):
    for name in ("train.jsonl", "test.jsonl"):
        rows = read_lines(name)
        write_lines(name, [row | {"choices": [f"other {n}", row["label"].upper()]} for n, row in enumerate(rows)])
    labelled.experiment["settings"] = ["standard", "other-answer"]
    labelled.run()
    for record in labelled.predictions():
        assert list(record["log_probabilities"]) == [f"other {int(record['query_id']) - 1}", *record["answers"]]
    assert all(sample.text.count("Choices:\n- other") == 3 for sample in samples())
    shown = [one for sample in samples() for one in sample.demonstrations]
    assert all(one.answer in one.choices for one in shown)
    assert sum(one.answer.startswith("other") for one in shown) == len(shown) / 2
