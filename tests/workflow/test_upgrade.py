"""Folders that 0.1.0 really filled. They are never made again: every later version has to read them."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import yaml

from mmices import source
from mmices.reporting.samples import read_samples
from mmices.workflow.predictions import read_predictions
from tests.goldens import GOLDENS
from tests.project import read_lines, table

FILLED = GOLDENS.parent / "filled-by-0.1.0"
TARGETS = ("paper-protocol", "own")


@pytest.fixture
def old(project, monkeypatch):
    shutil.copytree(FILLED, ".", dirs_exist_ok=True)
    Path("goldens").symlink_to(GOLDENS)
    project.config = yaml.safe_load(Path("my.yaml").read_text())
    chunk = next(Path("results/predictions").glob("*/*"))
    project.libraries = json.loads(pq.read_metadata(chunk).metadata[b"mmices"])["libraries"]
    monkeypatch.setattr(source, "metadata", SimpleNamespace(version=lambda name: project.libraries.get(name, "0")))
    source.library_versions.cache_clear()
    yield project
    source.library_versions.cache_clear()


def as_printed_then(project):
    wanted = read_lines(FILLED / "predictions.jsonl")
    found = [row for name in TARGETS for row in project.predictions(name)]
    fields = [name for name in wanted[0] if name != "stale"]
    return [[[row[name] for name in fields] for row in rows] for rows in (found, wanted)]


def test_its_results_open_whole_before_anything_runs(old):
    found, wanted = as_printed_then(old)
    assert found == wanted
    files = list(Path("results/scores").iterdir())
    assert sum(len(list(read_predictions(file))) for file in files) == len(wanted) == 60
    samples = [sample for file in files for sample in read_samples(file).values()]
    assert {len(example.images) for sample in samples for example in sample.demonstrations} == {0, 1}
    old.run("report")
    assert "IDEFICS-9B" in Path("results/report.html").read_text()


def test_its_predictions_are_reused_with_no_step(old):
    assert old.computed_by(*TARGETS) == 0
    assert "infer" in old.ran
    assert not Path("results/cache/images").exists()
    assert [row["mean"] for row in table("paper-protocol")] == [row["mean"] for row in table("paper-protocol", FILLED)]
    generations = [row["generation"] for name in TARGETS for row in old.predictions(name)]
    assert generations == [row["generation"] for row in read_lines(FILLED / "predictions.jsonl")]


def test_after_newer_libraries_adopt_is_the_one_step(old, capsys):
    old.libraries |= {"transformers": "99", "open_clip_torch": "99"}
    old.run("adopt", *TARGETS)
    assert capsys.readouterr().out.count(": kept the ") == 4
    assert old.computed_by(*TARGETS) == 0


def test_a_changed_answer_in_a_chunk_without_a_checksum_is_not_served(old):
    for chunk in Path("results/predictions").glob("*/*"):
        stored = pq.read_table(chunk)
        texts = stored["text"].to_pylist()
        changed = [texts[0] + "!", *texts[1:]]
        pq.write_table(stored.set_column(1, "text", [changed]).replace_schema_metadata(stored.schema.metadata), chunk)
    assert old.computed_by(*TARGETS) == 4


def test_a_config_from_its_manual_still_runs(project):
    """It defines `flickr30k`, which is now also a preset."""
    contents = {"questions": {"question": "Why?"}, "annotations": {"answers": [{"answer": "so"}]}}
    karpathy = []
    for side, split, numbers in (("train", "train", range(4)), ("val", "test", range(4, 6))):
        for folder in (f"pictures/{side}", "flickr/images", "annotations"):
            Path(folder).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            shutil.copy(f"photos/{number}.png", f"pictures/{side}/{number}.jpg")
            shutil.copy(f"photos/{number}.png", f"flickr/images/{number}.jpg")
            karpathy.append({"filename": f"{number}.jpg", "split": split, "sentences": [{"raw": "a wall"}]})
        for kind, content in contents.items():
            records = [{"question_id": number, "image_id": number} | content for number in numbers]
            Path(f"annotations/{side}_{kind}.json").write_text(json.dumps({kind: records}))
    Path("flickr/dataset_flickr30k.json").write_text(json.dumps({"images": karpathy}))
    Path("selector.py").write_text("def pick(query, support, shots, rng):\n    return range(len(support.ids))\n")

    tiny_encoders = project.config["encoders"]
    project.config = yaml.safe_load((FILLED.parent / "manual-0.1.0.yaml").read_text())
    project.config["experiments"]["every-key"]["encoders"] = tiny_encoders
    project.config["datasets"]["flickr30k"]["metric"] = "exact"  # which needs no Java
    project.run("every-key")
    scores = {(row["dataset"], row["method"], float(row["mean"])) for row in table("every-key")}
    methods = project.config["experiments"]["every-key"]["methods"]
    assert scores == {(dataset, method, 100) for dataset in ("my-vqa", "flickr30k") for method in methods}
