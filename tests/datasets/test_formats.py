"""Datasets as they are downloaded: renamed columns, Parquet with pictures, imagefolders, presets and VL-ICL."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from mmices.cells import View
from mmices.config.loading import load_config
from mmices.datasets.examples import Examples
from mmices.datasets.sources import locate
from mmices.datasets.stage import build_examples
from mmices.errors import InputError
from tests.needs import outside_data
from tests.project import read_lines, write_dataset, write_lines


def built(name="mine", view=None, **dataset):
    config = load_config(overrides={"datasets": {name: dataset}})
    view = view or View(name)
    output = Path(f"built-{len(list(Path().iterdir()))}.parquet")
    build_examples(locate(config.datasets, config.downloads, view), view, output)
    return Examples(output)


def content(examples):
    return examples.table.select(["id", "image_key", "question", "answers"]).to_pylist(), examples.choices


def write_parquet(path, rows, labels=None):
    """As Hugging Face does."""
    table = pa.Table.from_pylist(rows)
    features = {"label": {"_type": "ClassLabel", "names": labels}} if labels else {}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), path)


def embedded(number):
    return {"bytes": Path(f"photos/{number}.png").read_bytes(), "path": "elsewhere.png"}


@pytest.fixture
def land():
    """An imagefolder of three classes."""
    write_dataset()
    for number in range(9):
        folder = Path("land", "train" if number < 6 else "test", ["beach", "dry forest", "sea"][number % 3])
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"photos/{number}.png", folder / f"{number}.png")
    return {"task": "choice", "support": "land/train", "queries": "land/test"}


def test_an_imagefolder_equals_its_parquet_form_and_one_with_metadata(land):
    clean = built(**land)
    assert clean.choices == ("beach", "dry forest", "sea")
    for side, numbers in {"train": [0, 3, 1, 4, 2, 5], "test": [6, 7, 8]}.items():
        rows = [{"image": embedded(number), "label": number % 3} for number in numbers]
        write_parquet(f"{side}-0.parquet", rows[:2], clean.choices)
        write_parquet(f"{side}-1.parquet", rows[2:], clean.choices)
        shutil.copytree("photos", f"flat/{side}")
        lines = [f"{clean.choices[number % 3]};{number}.png\r\n" for number in numbers]
        Path(f"flat/{side}/Metadata.csv").write_text("\ufeffLabel;File_Name\r\n\r\n" + "".join(lines))
    assert content(built(task="choice", support="train-*.parquet", queries="test-*.parquet")) == content(clean)
    assert content(built(task="choice", support="flat/train", queries="flat/test")) == content(clean)


def test_what_file_managers_leave_in_an_imagefolder_changes_nothing(land):
    clean = content(built(**land))
    for name in (".DS_Store", "sea/Thumbs.db", "sea/._2.png", "__MACOSX/sea/2.png", "README.md", "sea/notes.pdf"):
        Path("land/train", name).parent.mkdir(parents=True, exist_ok=True)
        Path("land/train", name).write_text("junk")
    Path("land/train/sea/2.png").rename("land/train/sea/2.PNG")
    Path("land/test/sea").rename("land/test/sea ")
    assert content(built(**land)) == clean


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: shutil.copy("photos/0.png", "land/train/stray.png"), r"land/train/stray.png lies at another depth"),
        (lambda: Path("land/test/sea").rename("land/test/lake"), r"lake/8.png: the answer 'lake' is not the text of"),
        (lambda: Path("land/test/sea/8.png").write_text("<html>"), r"land/test/sea/8.png: cannot identify"),
        (lambda: [file.unlink() for file in Path("land/train").rglob("*.png")], r"land/train holds no pictures"),
        (
            lambda: Path("land/test/metadata.csv").write_text("name\n8.png"),
            r"metadata.csv: no column named 'file_name'",
        ),
    ],
)
def test_a_bad_imagefolder_is_named(land, change, message):
    change()
    with pytest.raises(InputError, match=message):
        built(**land)


def test_renamed_columns_and_rows_without_ids():
    write_dataset()
    clean = built(task="vqa", support="train.jsonl", queries="test.jsonl", images="photos")
    for side in ("train", "test"):
        rows = [
            {"Key": row["id"], "file": row["image"], "question": row["question"], "Truth": [{"answer": row["answers"]}]}
            | {"id": "same", "answers": "wrong"}
            for row in read_lines(f"{side}.jsonl")
        ]
        Path(f"{side}.json").write_text(json.dumps(rows, indent=1))
    files = {"task": "vqa", "support": "train.json", "queries": "test.json", "images": "photos"}
    assert content(built(**files, columns={"id": "key", "image": "File", "answers": "truth"})) == content(clean)
    with pytest.raises(InputError, match=r"train.json, item 1: 'picture' is missing; found key, file"):
        built(**files, columns={"image": "picture"})

    Path("few.csv").write_text("image,question,answer\n0.png,Why?,a\n\n1.png,How?,b\n")
    assert built(**files | {"support": "few.csv", "queries": "few.csv"}).support["id"].to_pylist() == ["1", "2"]


def test_one_split_is_divided_by_image_whatever_its_format():
    write_dataset()
    rows = read_lines("train.jsonl")
    write_parquet("all.parquet", [row | {"image": embedded(row["image"][:-4])} for row in reversed(rows)])
    divided = built(task="vqa", source="all.parquet", query_share=0.25)
    assert (divided.facts["query_images"], divided.facts["support_images"], divided.facts["overlap"]) == (3, 9, 0)
    assert content(divided) == content(built(task="vqa", source="train.jsonl", images="photos", query_share=0.25))
    assert len(list(Path("results/work/examples/pictures").iterdir())) == 12


def test_parquet_cells_with_several_pictures_a_path_or_bare_bytes():
    write_dataset()
    shown = [[embedded(0), embedded(1)], [{"bytes": None, "path": "2.png"}]]
    write_parquet("a.parquet", [{"images": cell, "question": "Why?", "answer": "a"} for cell in shown])
    write_parquet("b.parquet", [{"image": embedded(1)["bytes"], "question": "Why?", "answer": "a"}])
    data = built(task="vqa", support="a.parquet", queries="b.parquet", images="photos")
    [first, second], [third], [query] = data.pictures(data.table)
    assert (second.key, third.path) == (query.key, "photos/2.png") and first.key != second.key
    assert data.own_image()[0].tolist() == [0]


@pytest.mark.parametrize(
    ("cell", "message"),
    [(None, r"b.parquet, row 2: 'image' is empty"), ({"bytes": b"cut", "path": None}, r"identify.*b.parquet, row 2")],
)
def test_a_bad_embedded_picture_is_named_by_its_row(cell, message):
    write_dataset()
    write_parquet("b.parquet", [{"image": one, "question": "Why?", "answer": "a"} for one in (embedded(0), cell)])
    with pytest.raises(InputError, match=message):
        built(task="vqa", support="b.parquet", queries="b.parquet")


@pytest.mark.slow
def test_a_large_parquet_file_is_read_without_holding_its_pictures():
    """Ten times as many rows in one file, and so ten times its bytes."""
    script = """
import resource, sys
from tests.datasets.test_formats import View, built
built(task="choice", source=sys.argv[1], view=View("mine", 10, 10))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    picture = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(256, size=(290, 290, 3), dtype=np.uint8)).save(picture, "PNG")
    peaks = []
    for groups in (3, 30):
        schema = pa.schema({"image": pa.struct({"bytes": pa.binary(), "path": pa.string()}), "label": pa.string()})
        with pq.ParquetWriter(f"{groups}.parquet", schema, compression="none") as writer:
            for group in range(groups):
                rows = [
                    {"image": {"bytes": picture.getvalue() + b"%d %d" % (group, row)}, "label": "ab"[row % 2]}
                    for row in range(100)
                ]
                writer.write_table(pa.Table.from_pylist(rows, schema))
        root = str(Path(__file__).parents[2])
        command = [sys.executable, "-c", f"import sys; sys.path.append({root!r}){script}", f"{groups}.parquet"]
        peaks.append(1024 * int(subprocess.run(command, capture_output=True, check=True).stdout))
    assert peaks[1] - peaks[0] < Path("30.parquet").stat().st_size / 5 > 1e8
    Path("30.parquet").unlink()


def test_the_sample_imagefolder_equals_its_parquet_form():
    samples = outside_data("samples")
    folder = built(task="choice", support=str(samples / "ucmerced/train"), queries=str(samples / "ucmerced/test"))
    shards = {side: str(samples / f"parquet/ucmerced/data/{side}-*") for side in ("train", "test")}
    assert content(built(task="choice", support=shards["train"], queries=shards["test"])) == content(folder)
    assert len(folder.choices) == 21


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"answers": 1}, {}, r"line 2: the answer '1' is not the text of one of its choices: 'no', 'yes'"),
        ({"choices": "no, yes"}, {}, r"line 2: 'choices' needs two or more"),
        ({}, {"choices": ["no", "yes"]}, r"line 1 has choices of its own"),
        ({"kind": " "}, {"group": "kind"}, r"line 2: 'kind' is empty"),
        ({}, {"task": "vqa", "length": "mean"}, r"length needs `task: choice`"),
        ({}, {"source": "a.jsonl"}, r"give support and queries, or else source"),
    ],
)
def test_bad_choices_and_groups_are_named(row, options, message):
    write_dataset()
    good = {"image": "photos/0.png", "choices": ["no", "yes"], "answers": "Yes", "kind": "a"}
    write_lines("a.jsonl", [good, good | row])
    with pytest.raises(InputError, match=message):
        built(**{"task": "choice", "support": "a.jsonl", "queries": "a.jsonl"} | options)


@pytest.mark.parametrize(
    ("name", "image"),
    [("vizwiz", "{side}/{id}"), ("textvqa", "train_images/{id}.jpg"), ("flickr30k", "flickr30k-images/{id}")],
)
def test_a_preset_needs_only_the_path_of_a_local_copy(name, image):
    write_dataset()
    karpathy = []
    for number, side in enumerate(("train", "val")):
        file = Path("copy", image.format(side=side, id=f"ab{number}"))
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"photos/{number}.png", file)
        asked = {"question_id": 0, "image_id": f"ab{number}"}
        files = {"questions": asked | {"question": "Why?"}, "annotations": asked | {"answers": [{"answer": "a"}] * 10}}
        for kind, record in files.items():
            Path(f"copy/{side}_{kind}_vqa_format.json").write_text(json.dumps({kind: [record]}))
        karpathy.append({"filename": f"ab{number}", "split": ["train", "test"][number], "sentences": [{"raw": "a"}]})
    Path("copy/dataset_flickr30k.json").write_text(json.dumps({"images": karpathy}))
    data = built(name, path="copy")
    assert [answers[0] for answers in data.table["answers"].to_pylist()] == ["a", "a"]
    assert data.facts["support_images"] == data.facts["query_images"] == 1
    with pytest.raises(InputError, match=f"datasets.{name}: give path"):
        built(name)
