"""VL-ICL Bench's six image-to-text tasks, as its archives unpack."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmices.datasets.example import Example, Sides
from mmices.datasets.published import in_layout
from mmices.errors import InputError
from mmices.options.datasets import VlIcl
from mmices.records import Record, read_records

_OPERATORS = ("+", "-", "x")  # in the order of a support record's answers
_OPEN_MI_QUESTION = "This is a"


def vl_icl_files(dataset: VlIcl) -> list[Path]:
    """Each query of open_mi carries its own support set."""
    names = ["query.json"] if dataset.name == "open_mi" else ["support.json", "query.json"]
    return [dataset.path / dataset.name / name for name in names]


def read_vl_icl(dataset: VlIcl) -> Sides:
    files = vl_icl_files(dataset)
    rows = read_records(files[-1], ["id", "image", "question", "answers"])
    queries = [_example(dataset, row, row.text("id")) for row in rows]
    if dataset.name == "open_mi":
        support = [example for row in rows for example in _episode(dataset, row)]
        return support, [query._replace(group=query.id) for query in queries]
    if dataset.name == "matching_mi":
        pairs = read_records(files[0], ["same", "diff"])
        return [example for number, row in enumerate(pairs) for example in _pair(dataset, row, number)], queries

    support = [_example(dataset, row, row.text("id")) for row in read_records(files[0], ["id", "image", "answers"])]
    if dataset.name.startswith("operator_induction"):
        support = [one for example in support for one in _under_each_operator(example)]
        queries = [_with_operator(query, row.text("operator")) for query, row in zip(queries, rows, strict=True)]
    return support, queries


def _example(dataset: VlIcl, row: Record, name: str) -> Example:
    images = tuple(str(dataset.path / row.path(image)) for image in row.texts("image"))
    return Example(name, images, "\n".join(images), row.text("question"), tuple(row.texts("answers")), row.place)


def _with_operator(example: Example, operator: str) -> Example:
    if operator not in _OPERATORS:
        raise InputError(f"{example.place}: 'operator' is '{operator}', not one of {' '.join(_OPERATORS)}")
    return example._replace(group=operator, columns={"operator": operator})


def _under_each_operator(example: Example) -> Iterator[Example]:
    if len(example.answers) != len(_OPERATORS):
        raise InputError(f"{example.place}: 'answer' must list the results of {' '.join(_OPERATORS)}")
    for operator, answer in zip(_OPERATORS, example.answers, strict=True):
        yield _with_operator(example._replace(id=example.id + operator, answers=(answer,)), operator)


def _pair(dataset: VlIcl, row: Record, number: int) -> Iterator[Example]:
    """The ids sort `same` before `diff`, side by side."""
    for place, kind in enumerate(("same", "diff")):
        with in_layout(row.place, dataset.layout):
            fields = row.fields[kind] | {"answers": row.fields[kind]["answer"]}
        yield _example(dataset, Record(row.place, fields), f"{number:05}-{place}-{kind}")


def _episode(dataset: VlIcl, query: Record) -> list[Example]:
    """The ids keep each class's images in their stored order."""
    name = query.text("id")
    with in_layout(query.place, dataset.layout):
        images: dict[str, Any] = {label: query.fields["support"][label]["images"] for label in query.fields["classes"]}
    if query.text("answers") not in images or len(images) < 2:
        raise InputError(f"{query.place}: 'classes' must have the answer and at least one other name")
    return [
        _example(
            dataset,
            Record(query.place, {"image": image, "question": _OPEN_MI_QUESTION, "answers": label}),
            f"{name}-{label}-{place:02}",
        )._replace(group=name)
        for label, paths in images.items()
        for place, image in enumerate(paths)
    ]
