"""Files that were once misread or refused."""

import json
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from mmices.config.loading import load_config
from mmices.datasets.layouts import read_dataset
from mmices.errors import InputError
from mmices.images import read_image
from mmices.options.datasets import RowFiles
from mmices.records import read_records
from tests.project import write_lines

ROW = {"id": "1", "image": "a.png", "question": "Why?"}


def answers(name, task="vqa"):
    return [list(example.answers) for example in read_dataset(RowFiles(task=task, support=name, queries=name))[1]]


def parquet(values, feature=None):
    rows = {
        "id": list(map(str, range(len(values)))),
        "image": ["a.png"] * len(values),
        "question": ["Why?"] * len(values),
    }
    metadata = feature and {"huggingface": json.dumps({"info": {"features": {"answers": feature}}})}
    pq.write_table(pa.table(rows | {"answers": values}, metadata=metadata), "a.parquet")
    return "a.parquet"


def test_only_a_csv_cell_can_spell_a_list():
    box = "[10, 20, 110, 220]"
    write_lines("a.jsonl", [ROW | {"answers": box}])
    Path("a.csv").write_text(f'id,image,question,answers\n1,a.png,Why?,"{box}"\n')
    assert answers("a.jsonl") == answers(parquet([box])) == [[box]]
    assert answers("a.csv") == [["10", "20", "110", "220"]]


@pytest.mark.parametrize("cell", ["['a cat'\n 'a dog']", "['a cat' 'a dog'\n \"\"it's\"\"]", "['a', 'b' 'c']", "[1 2]"])
def test_a_list_without_commas_is_refused(cell):
    Path("a.csv").write_text(f'id,image,captions\n1,a.png,"{cell}"\n')
    with pytest.raises(InputError, match=r"a\.csv, line 2: 'captions' looks like a list"):
        answers("a.csv", "caption")


def test_parquet_numbers_and_class_labels():
    assert answers(parquet([2.0, 2.5])) == [["2"], ["2.5"]]
    assert answers(parquet(pa.array([[0.1, 3.0]], pa.list_(pa.float32())))) == [["0.1", "3"]]
    label = {"_type": "ClassLabel", "names": ["beach", "forest"]}
    assert answers(parquet([1, 0], label)) == [["forest"], ["beach"]]
    assert answers(parquet([[1, 0]], {"_type": "List", "feature": label})) == [["forest", "beach"]]
    for values, feature in (([2.0, float("nan")], None), ([0, -1], label)):
        with pytest.raises(InputError, match=r"a\.parquet, row 2: 'answers' is empty"):
            answers(parquet(values, feature))


def test_an_empty_item_is_no_answer():
    write_lines("a.jsonl", [ROW | {"answers": ["", "a", " "]}])
    assert answers("a.jsonl") == [["a"]]


@pytest.mark.parametrize("ids", ["1 2 10", "7 7 8"], ids=["of captions", "of images"])
def test_one_row_per_caption_is_one_query_per_image(ids):
    rows = zip(ids.split(), ["a.png", "a.png", "b.png"], ["a cat", "one cat", "a dog"], strict=True)
    write_lines("a.jsonl", [dict(zip(["id", "image", "caption"], row, strict=True)) for row in rows])
    assert answers("a.jsonl", "caption") == [["a cat", "one cat"], ["a dog"]]


def test_a_json_array_with_records_as_answers_and_a_task_in_capitals():
    Path("a.json").write_text(
        json.dumps([ROW | {"answers": [{"answer": "a", "answer_id": 1}, {"answer": 2}]}], indent=2)
    )
    assert answers("a.json", "VQA") == [["a", "2"]]


def test_only_some_queries_without_answers_are_refused():
    write_lines("a.jsonl", [ROW | {"answers": "a"}])
    write_lines("b.jsonl", [ROW | {"answers": "a"}, ROW | {"id": "2"}])
    with pytest.raises(InputError, match=r"b\.jsonl, line 2: 'answers' is empty"):
        read_dataset(RowFiles(task="vqa", support="a.jsonl", queries="b.jsonl"))


@pytest.mark.parametrize(
    ("dtype", "least", "most"),
    [
        ("int32", 0, 255),
        ("int32", -1000, 3000),
        ("int32", 10**6, 10**9),
        ("uint16", 0, 4095),
        ("float32", 300, 9000),
        ("float32", -1, 1),
        ("float32", 0, 1e-3),
    ],
)
def test_a_deep_grey_image_is_visible(dtype, least, most):
    Image.fromarray(np.linspace(least, most, 256).reshape(16, 16).astype(dtype)).save("a.tif")
    assert np.asarray(read_image("a.tif"))[..., 0].ravel() == pytest.approx(np.arange(256), abs=1)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "my.yaml"])
def test_a_list_nested_5000_deep(name):
    deep = "[" * 5000 + "]" * 5000
    row = json.dumps(ROW)[:-1] + f', "answers": {deep}}}'
    texts = {"a.jsonl": row, "a.json": f"[{row}]", "a.csv": f"id,image,question,answers\n1,a,b,{deep}", "my.yaml": deep}
    Path(name).write_text(texts[name])
    with pytest.raises(InputError, match=rf"^{name}[^\n]*$"):
        load_config([Path(name)]) if name == "my.yaml" else answers(name)


@pytest.mark.parametrize(("name", "start"), [("a.jsonl", "{"), ("a.csv", "x"), ("a.json", "[")])
def test_a_line_of_3_gb_under_a_cap_of_2(name, start):
    with Path(name).open("w") as file:
        file.write(start)
        file.truncate(3 << 30)
    done = subprocess.run(
        [sys.executable, "-m", "mmices", "score", name, "--metric", "exact"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30)),
        capture_output=True,
        text=True,
    )
    assert done.stderr.startswith(f"Error: {name}")
    assert done.stderr.count("\n") == 1


def test_a_list_in_a_csv_cell_may_have_no_break_spaces():
    Path("rows.csv").write_text('id,answers\n1,"[""a\xa0b"",\xa0""c""]"\n', encoding="utf-8")
    assert read_records(Path("rows.csv"), ["answers"])[0].texts("answers") == ["a b", "c"]
