"""Files as people save them give the rows of the clean file, or an error that names the cause."""

import csv
import io
import json
import unicodedata
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmices.datasets.layouts import read_dataset
from mmices.errors import InputError
from mmices.options.datasets import RowFiles

ROWS = [
    ["007", "my photos/a.png", "Café, or tea; which?", "NA"],
    ["7", "b.png", 'Is it "red"?\nSay.', "None"],
    ["8", "b.png", "Is it?", "no"],
    ["9", "b.png", "Who\u2028now?", "007"],
]
HEADER = ["id", "image", "question", "answers"]


def as_csv(header=HEADER, rows=ROWS, **options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | options).writerows([header, *rows])
    return text.getvalue()


def as_lines(header=HEADER, rows=ROWS):
    return "".join(json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) + "\n" for row in rows)


def read(name, content):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    support, _ = read_dataset(RowFiles(task="vqa", support=name, queries=name))
    return [[one.id, *one.images, one.question, *one.answers] for one in support]


SAVED = {
    "clean.csv": as_csv(),
    "semicolons.csv": as_csv(delimiter=";"),
    "tabs.txt": as_csv(delimiter="\t"),
    "excel.CSV": "\ufeff" + as_csv(lineterminator="\r\n"),
    "quoted.csv": as_csv(quoting=csv.QUOTE_ALL),
    "title.csv": "sep=;\nMy birds\n\n" + as_csv(delimiter=";"),
    "headers.csv": as_csv(["ID", " Image", "Question ", "Answer"]),
    "blanks.csv": as_csv(rows=[[], *ROWS[:2], [""] * 4, *ROWS[2:], [" "]]),
    "index.csv": as_csv(["", *HEADER, ""], [[number, *row, ""] for number, row in enumerate(ROWS)]),
    "joined.csv": as_csv(rows=[*ROWS[:2], HEADER, *ROWS[2:]]),
    "lists.csv": as_csv(
        rows=[[*row[:3], (json.dumps if number % 2 else repr)(row[3:])] for number, row in enumerate(ROWS)]
    ),
    "windows paths.csv": as_csv().replace("/", "\\"),
    "mac.csv": unicodedata.normalize("NFD", as_csv()),
    "pasted.csv": as_csv().replace("Is it", "Is\xa0it"),
    "clean.jsonl": as_lines(),
    "notepad.jsonl": "\ufeff" + as_lines().replace("\n", "\r\n\r\n"),
    "keys.jsonl": as_lines([name.upper() for name in HEADER]),
    "numbers.jsonl": as_lines().replace('"7"', "7"),
}


@pytest.mark.parametrize("name", SAVED)
def test_same_rows_as_the_clean_file(name):
    assert read(name, SAVED[name]) == ROWS


def test_parquet():
    pq.write_table(
        pa.table(
            {
                name: [[row[3]] if name == "answers" else row[number] for row in ROWS]
                for number, name in enumerate(HEADER)
            }
        ),
        "a.parquet",
    )
    assert read("a.parquet", None) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", as_csv(rows=ROWS[:1]).encode("cp1252"), "a.csv, line 2: not UTF-8"),
        ("a.csv", as_csv().encode("utf-16"), "not UTF-8"),
        ("a.csv", as_csv(["id", "picture", "question", "answers"]), "no column named 'image'"),
        ("a.csv", as_csv([*HEADER, "ID"], [[*row, "1"] for row in ROWS]), "'id' stands twice"),
        ("a.csv", as_csv(rows=[*ROWS, ROWS[0]]), "line 7: duplicate id '007', first used at a.csv, line 2"),
        ("a.csv", as_csv() + "1,a.png,Tea, or not?,yes\n", "line 7: more cells than columns"),
        ("a.csv", as_csv() + '1,a.png,"Open?,yes\n2,b.png,Why?,no\n', "a.csv, line 7: "),
        ("a.csv", as_csv() + "1,a.png,Why?,\n", "line 7: 'answers' is empty"),
        ("a.csv", as_csv() + "1,a.png,Why?,['a' 'b']\n", "looks like a list"),
        ("a.csv", as_csv(rows=[]), "has no rows"),
        ("a.csv", as_csv() + f"1,a.png,{'x' * 1_000_001},b\n", "line 7: longer than the limit"),
        ("a.jsonl", as_lines() + "{oops}\n", "line 5: not one JSON object"),
        ("a.jsonl", as_lines().replace('"no"', "false"), "line 3: 'answers' must be text"),
        ("a.jsonl", as_lines().replace('"NA"', "NaN"), "line 1: 'answers' is empty"),
        ("a.jsonl", " " * 1_000_001, "over the limit|longer than the limit"),
        ("a.xlsx", b"PK", "expected a .jsonl, .json, .csv"),
        ("absent.csv", None, "absent.csv: No such file"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refused_with_the_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)
