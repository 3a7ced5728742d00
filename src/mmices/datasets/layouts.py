"""One reader per layout. Each returns the support examples and the queries."""

import os.path
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from mmices.errors import InputError
from mmices.files import read_json
from mmices.options.datasets import Dataset, Gqa, Karpathy, RowFiles, Vqa, VqaSide
from mmices.records import read_records, require_unique
from mmices.tasks import TASKS


class Example(NamedTuple):
    id: str
    image: str
    image_id: str
    question: str  # empty for captioning
    answers: tuple[str, ...]  # or captions; a demonstration shows the first
    kind: str  # the answer type, where the dataset has one
    place: str  # where it was read


Sides = tuple[list[Example], list[Example]]


def read_dataset(dataset: Dataset) -> Sides:
    if isinstance(dataset, RowFiles):
        sides = _rows(dataset, dataset.support, is_support=True), _rows(dataset, dataset.queries, is_support=False)
    elif isinstance(dataset, Vqa):
        sides = _vqa(dataset, dataset.support), _karpathy_test_only(dataset, _vqa(dataset, dataset.queries))
    elif isinstance(dataset, Gqa):
        sides = _gqa(dataset, dataset.support), _gqa(dataset, dataset.queries)
    elif isinstance(dataset, Karpathy):
        sides = _karpathy(dataset)
    else:
        from mmices.datasets.scenes import scene_examples

        support, queries = ([Example(*fields) for fields in side] for side in scene_examples())
        sides = support, queries
    for side in sides:
        require_unique((example.id, example.place) for example in side)
    _require_answers(*sides)
    return sides


def _require_answers(support: list[Example], queries: list[Example]) -> None:
    """A test split has none at all. Where only some are missing, a score would mislead."""
    is_test_split = not any(query.answers for query in queries)
    for example in support if is_test_split else support + queries:
        if not example.answers:
            raise InputError(f"{example.place}: '{example.id}' has no answers")


def _rows(dataset: RowFiles, path: Path, is_support: bool) -> list[Example]:
    task = TASKS[dataset.task]
    required = ["id", "image", *(["question"] if task.has_question else [])]
    rows = read_records(path, [*required, task.answers_column] if is_support else required)
    has_answers = is_support or any(row.has(task.answers_column) for row in rows)
    examples = []
    for row in rows:
        image = os.path.normpath(dataset.images / row.path(row.verbatim("image").strip() or row.text("image")))
        question = row.text("question") if task.has_question else ""
        answers = tuple(row.texts(task.answers_column)) if has_answers else ()
        kind = str(row.fields.get("answer_type") or "").strip()
        examples.append(Example(row.text("id"), image, image, question, answers, kind, row.place))
    return _one_per_image(examples) if task.one_per_image else examples


def id_order(example: Example) -> tuple[str, str]:
    """Numbers by value."""
    return example.id.zfill(32) if example.id.isdecimal() else example.id, example.id


def _one_per_image(examples: list[Example]) -> list[Example]:
    """Rows on one image are one example, under the lowest of their ids. Rows that say the same count once."""
    by_image = defaultdict(list)
    for example in sorted(examples, key=id_order):
        by_image[example.image].append(example)
    merged = []
    for rows in by_image.values():
        answers = tuple(answer for given in dict.fromkeys(row.answers for row in rows) for answer in given)
        merged.append(rows[0]._replace(answers=answers))
    return merged


@contextmanager
def _annotations(dataset: Vqa | Gqa | Karpathy, name: Path) -> Iterator[Path]:
    """An annotation file; failing to find a key in it is the file's fault."""
    path = (dataset.path or Path()) / name
    try:
        yield path
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        problem = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not in the '{dataset.layout}' layout: {problem}") from None


def _vqa(dataset: Vqa, side: VqaSide) -> list[Example]:
    def slim(record: dict[str, Any]) -> Any:
        """Keeps only the text of 4 million answer records, as they are parsed."""
        return sys.intern(str(record["answer"]).strip()) if "answer" in record and "answers" not in record else record

    answered = {}
    if side.annotations:
        with _annotations(dataset, side.annotations) as answers_path:
            annotations = read_json(answers_path, object_hook=slim)["annotations"]
            require_unique((str(entry["question_id"]), str(answers_path)) for entry in annotations)
            for entry in annotations:
                answered[str(entry["question_id"])] = tuple(entry["answers"]), entry.get("answer_type", "")
    examples = []
    with _annotations(dataset, side.questions) as path:
        place = str(path)
        for entry in read_json(path)["questions"]:
            name = str(entry["question_id"])
            answers, kind = answered.get(name, ((), ""))
            if side.annotations and not answers:
                raise InputError(f"{answers_path} has no answers for question {name}")
            image = sys.intern(f"{dataset.images}/{side.image.format_map(entry)}")
            examples.append(
                Example(name, image, str(entry["image_id"]), entry["question"].strip(), answers, kind, place)
            )
    if not examples:
        raise InputError(f"{path} has no questions")
    return examples


def _karpathy_test_only(dataset: Vqa, queries: list[Example]) -> list[Example]:
    if not dataset.karpathy_filter or dataset.karpathy is None:
        return queries
    with _annotations(dataset, dataset.karpathy.absolute()) as path:
        test = {str(entry["cocoid"]) for entry in _karpathy_images(path) if entry["split"] == "test"}
    if kept := [query for query in queries if query.image_id in test]:
        return kept
    raise InputError(f"no question is on a test image of {dataset.karpathy}; karpathy_filter: false keeps them all")


def _gqa(dataset: Gqa, name: Path) -> list[Example]:
    def slim(record: dict[str, Any]) -> Any:
        """Drops each question's program and annotations as it is parsed: they would take several gigabytes."""
        if "imageId" not in record:
            return record
        texts = (str(record["imageId"]), record["question"].strip(), record.get("answer", "").strip())
        return tuple(map(sys.intern, (*texts, record.get("types", {}).get("structural", ""))))

    with _annotations(dataset, name) as path:
        place = str(path)
        examples = [
            Example(key, sys.intern(f"{dataset.images}/images/{image}.jpg"), image, question, answers, kind, place)
            for key, (image, question, answer, kind) in read_json(path, object_hook=slim).items()
            for answers in [(answer,) if answer else ()]
        ]
    if not examples:
        raise InputError(f"{path} has no questions")
    return examples


def _karpathy_images(path: Path) -> Any:
    return read_json(path, object_hook=lambda record: record["raw"].strip() if "raw" in record else record)["images"]


def _karpathy(dataset: Karpathy) -> Sides:
    splits: dict[str, list[Example]] = defaultdict(list)
    with _annotations(dataset, dataset.splits) as path:
        for entry in _karpathy_images(path):
            name = str(entry.get("cocoid", entry["filename"]))
            image = str(Path(dataset.images or "", entry.get("filepath", ""), entry["filename"]))
            splits[entry["split"]].append(
                Example(name, image, name, "", tuple(entry.get("sentences", ())), "", str(path))
            )
    for split in (dataset.support, dataset.queries):
        if split not in splits:
            raise InputError(f"{path} has no split '{split}'; it has {', '.join(splits)}")
    support = splits[dataset.support]
    queries = splits[dataset.queries]
    if dataset.references:
        captions = defaultdict(list)
        with _annotations(dataset, dataset.references) as path:
            for entry in read_json(path)["annotations"]:
                captions[str(entry["image_id"])].append(entry["caption"].strip())
        queries = [query._replace(answers=tuple(captions[query.id]), place=str(path)) for query in queries]
    return support, queries
