"""The layouts of VQAv2, GQA and Karpathy's splits."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from mmices.datasets.example import Example, Sides
from mmices.errors import InputError
from mmices.files import read_json
from mmices.options.datasets import Gqa, Karpathy, Vqa, VqaSide
from mmices.records import require_unique

_NOT_COLUMNS = {"question_id", "image_id", "question", "multiple_choice_answer"}


def read_published(dataset: Vqa | Gqa | Karpathy) -> Sides:
    if isinstance(dataset, Vqa):
        return _vqa(dataset, dataset.support), _karpathy_test_only(dataset, _vqa(dataset, dataset.queries))
    if isinstance(dataset, Gqa):
        return _gqa(dataset, dataset.support), _gqa(dataset, dataset.queries)
    return _karpathy(dataset)


@contextmanager
def in_layout(place: object, layout: str) -> Iterator[None]:
    """Failing to find a key is the file's fault."""
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        problem = f"the key {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{place} is not in the '{layout}' layout: {problem}") from None


@contextmanager
def _annotations(dataset: Vqa | Gqa | Karpathy, name: Path) -> Iterator[Path]:
    path = (dataset.path or Path()) / name
    with in_layout(path, dataset.layout):
        yield path


def _columns(record: Mapping[str, Any]) -> Mapping[str, str]:
    """Its single values, but for ids and texts."""
    return _once(*(pair for pair in record.items() if isinstance(pair[1], str | int) and pair[0] not in _NOT_COLUMNS))


@cache
def _once(*pairs: tuple[str, Any]) -> Mapping[str, str]:
    """One dictionary for all the rows that agree."""
    return {name.lower(): str(value) for name, value in pairs}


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
                answered[str(entry["question_id"])] = tuple(entry["answers"]), _columns(entry)
    examples = []
    with _annotations(dataset, side.questions) as path:
        place = str(path)
        for entry in read_json(path)["questions"]:
            name = str(entry["question_id"])
            answers, columns = answered.get(name) or ((), _columns(entry))
            if side.annotations and not answers:
                raise InputError(f"{answers_path} has no answers for question {name}")
            image = sys.intern(f"{dataset.images}/{side.image.format_map(entry)}")
            examples.append(
                Example(name, (image,), str(entry["image_id"]), entry["question"].strip(), answers, place, columns)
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
        types = record.get("types", {})
        return *map(sys.intern, texts), _columns(types | {"answer_type": types.get("structural", "")})

    with _annotations(dataset, name) as path:
        place = str(path)
        examples = [
            Example(key, (sys.intern(f"{dataset.images}/images/{image}.jpg"),), image, question, answers, place, types)
            for key, (image, question, answer, types) in read_json(path, object_hook=slim).items()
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
                Example(name, (image,), name, "", tuple(entry.get("sentences", ())), str(path))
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
