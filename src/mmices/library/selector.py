"""`mmices.Selector`: from labelled pictures and a new one to its demonstrations, by the workflow's own methods."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image
from pydantic import AfterValidator, Field

from mmices.cells import Order
from mmices.config.loading import load_config, validated
from mmices.datasets.copies import thumbnail
from mmices.datasets.example import id_order
from mmices.download.weights import Weights, resolve
from mmices.errors import InputError, require_known
from mmices.features.modalities import ENCODER_OF, text_of
from mmices.library import rows as reading
from mmices.library.index import Index, read_manifest
from mmices.options.base import Count, Strict
from mmices.options.datasets import RowFiles
from mmices.picture import Picture, joint_key, picture_of
from mmices.prompts.chat import turns_of
from mmices.prompts.openai_format import openai_messages
from mmices.prompts.order import arrangement
from mmices.prompts.prompt import Prompt, PromptExample, Protocol
from mmices.selection.method import Problem
from mmices.selection.methods import METHODS
from mmices.selection.pool import Indices, Pool, Space, Vectors
from mmices.tasks import TASKS

ImageLike = str | os.PathLike[str] | Image.Image
_OF_THE_ROWS = ("task", "images", "columns", "question", "group", "choices")


class _Settings(Strict):
    method: Annotated[str, AfterValidator(lambda name: require_known(name.lower(), METHODS))]
    image_encoder: str | None = None
    text_encoder: str | None = None
    k: Count = 200
    order: Order | None = None
    one_per_image: bool = False
    own_image: Annotated[str, AfterValidator(lambda name: require_known(name, ("exclude", "allow")))] = "exclude"
    weight: Annotated[float, Field(ge=0, le=1)] = 0.5
    seed: Annotated[int, Field(ge=0)] = 0
    instruction: str | None = None
    # Where the encoders' files were, so that a later revision on the hub is not mixed in.
    found: dict[str, Weights] = Field(default_factory=dict)


class _Query(NamedTuple):
    example: PromptExample  # its answer is a draft, or for the oracle the true one
    group: str
    thumbnails: list[bytes]


class Selector:
    """Rows are dictionaries of `image`, `question` and `answers`; or a dataset's file; or a folder for each class.

    The options are those of an experiment (k, order, one_per_image, own_image, weight, seed), of a dataset (task,
    images, columns, question, group, choices, instruction), and image_encoder and text_encoder.
    """

    def __init__(self, rows: reading.Rows = (), method: str = "mmices", **options: Any) -> None:
        rows = rows if isinstance(rows, str | os.PathLike) else list(rows)
        of_rows = {name: options.pop(name) for name in _OF_THE_ROWS if name in options}
        self._dataset = validated(
            RowFiles, {"source": ".", **of_rows, "task": of_rows.get("task") or reading.task_of(rows)}
        )
        self._settings = validated(_Settings, {"method": method, **options})
        self._task = TASKS[self._dataset.task]
        self._method = METHODS[self._settings.method]
        self._held = tempfile.TemporaryDirectory()
        self._index = Index(self._method.features, Path(self._held.name))
        self.add(rows)

    def __len__(self) -> int:
        return len(self._index.table)

    @cached_property
    def choices(self) -> list[str]:
        """Of a classification: those that were given, or else the rows' labels."""
        table = self._index.table
        if not self._task.has_choices or len(pc.list_flatten(table["choices"])):
            return []
        return list(self._dataset.choices or sorted(pc.list_flatten(table["answers"]).unique().to_pylist()))

    def add(self, rows: reading.Rows) -> None:
        """Encodes only the pictures and texts that are new."""
        if not (read := reading.read(rows, self._dataset, len(self) + 1, self._index.held, needs_answers=True)):
            return
        examples = [row.example for row in read]
        ids = pa.array([example.id for example in examples])
        if len(taken := np.flatnonzero(pc.is_in(ids, self._index.table["id"]))):
            first = examples[taken[0]]
            raise InputError(f"{first.place}: the selector already has the id '{first.id}'")
        shown = [
            PromptExample(one.id, row.pictures, one.question, one.answers[0])
            for one, row in zip(examples, read, strict=True)
        ]
        columns = {
            name: [getattr(one, name) for one in examples] for name in ("id", "question", "answers", "choices", "group")
        }
        columns |= {
            "sort_key": [id_order(example)[0] for example in examples],
            "pictures": [list(map(self._as_kept, row.pictures)) for row in read],
            "thumbnails": [row.thumbnails for row in read],
            "image_key": [joint_key(row.pictures) for row in read],
            "given": [row.given for row in read],
        }
        for modality in self._method.features:
            texts = [text_of(modality, self._task, one.question, one.answer) for one in shown]
            columns[f"{modality}:key"] = columns["image_key"] if modality == "image" else texts
        self._index.add(columns, lambda modality, places: self._encode(modality, [shown[place] for place in places]))
        self.__dict__.pop("choices", None)

    def _as_kept(self, picture: Picture) -> Picture:
        path = Path(picture.path)
        return picture._replace(path=path.name) if path.parent == self._index.held else picture

    def _weights(self, encoder: str) -> Weights:
        found = self._settings.found
        if encoder not in found or not found[encoder].path.exists():
            location = getattr(self._settings, f"{encoder}_encoder") or getattr(load_config().encoders, encoder)
            weights = resolve(location, "clip" if encoder == "image" else "folder")
            if weights.holds_vectors:
                raise InputError(f"{location} has no vector for a new query; mmices.select takes vectors of your own")
            found[encoder] = weights.model_copy(update={"path": weights.path.absolute()})
        return found[encoder]

    def _encode(self, modality: Any, examples: Sequence[PromptExample]) -> Vectors:
        from mmices.features import encoders

        weights = self._weights(ENCODER_OF[modality])
        if modality == "image":
            pictures = {picture.key: picture for example in examples for picture in example.images}
            vectors = dict(zip(pictures, encoders.encode_images(weights, list(pictures.values())), strict=True))
            return np.stack([encoders.joint_vector([vectors[one.key] for one in each.images]) for each in examples])
        texts = [text_of(modality, self._task, example.question, example.answer) for example in examples]
        return np.stack(list((encoders.encode_cross if modality == "cross" else encoders.encode_texts)(weights, texts)))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """As JSON, Parquet and NumPy files. Pictures that have files of their own are not copied."""
        rows = self._dataset.model_dump(mode="json", include=set(_OF_THE_ROWS), exclude_defaults=True)
        self._index.save(Path(folder).absolute(), rows | self._settings.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Selector":
        settings, segments = read_manifest(Path(folder))
        selector = cls(**settings)
        selector._index.load(Path(folder).absolute(), segments)
        return selector

    def select(
        self, image: ImageLike | Sequence[ImageLike], question: str = "", shots: int = 4, **about: Any
    ) -> list[dict[str, Any]]:
        """The rows, in the order for the prompt. `about` may give the query's id, group, choices and draft."""
        return self._given(self._choose([self._query(image, question, **about)], shots)[0])

    def select_many(self, queries: reading.Rows, shots: int = 4) -> list[list[dict[str, Any]]]:
        """For rows of the same form as the selector's own, which need no answers."""
        with tempfile.TemporaryDirectory() as held:
            asked = []
            for row in reading.read(queries, self._dataset, 1, Path(held), needs_answers=False):
                example = row.example
                answer = "".join(example.answers[:1]) if self._method.is_oracle else example.columns.get("draft", "")
                query = PromptExample(example.id, row.pictures, example.question, answer)
                asked.append(_Query(query, example.group, row.thumbnails))
            return list(map(self._given, self._choose(asked, shots))) if asked else []

    def messages(
        self, image: ImageLike | Sequence[ImageLike], question: str = "", shots: int = 4, **about: Any
    ) -> list[dict[str, Any]]:
        """The demonstrations and the query as a chat, for an OpenAI client or for `mmices.Model`."""
        query = self._query(image, question, **about)
        rows = self._index.rows(self._choose([query], shots)[0])
        demonstrations = tuple(
            PromptExample(row["id"], pictures, row["question"], row["answers"][0], tuple(row["choices"]))
            for row, pictures in zip(rows.to_pylist(), self._index.pictures(rows), strict=True)
        )
        choices = tuple(self.choices if about.get("choices") is None else query.example.choices)
        protocol = Protocol(instruction=self._settings.instruction)
        prompt = Prompt(self._task.name, demonstrations, query.example._replace(answer=""), True, protocol, choices)
        return openai_messages(turns_of(prompt.with_choices_listed(), None, None, None))

    def _query(
        self, image: Any, question: str, id: object = None, group: object = "", choices: Any = None, draft: str = ""
    ) -> _Query:
        images = image if isinstance(image, list | tuple) else [image]
        pictures = tuple(picture_of(one, hold=True) for one in images)
        question = question.strip() or self._dataset.question or self._task.default_question or ""
        if not pictures or (self._task.has_question and not question):
            raise InputError("a query needs an image and, as the selector's rows have, a question")
        name = f"{joint_key(pictures)} {question}" if id is None else str(id)
        thumbnails = [bytes.fromhex(thumbnail(picture.open())) for picture in pictures]
        return _Query(PromptExample(name, pictures, question, draft, tuple(choices or ())), str(group), thumbnails)

    def _given(self, places: Indices) -> list[dict[str, Any]]:
        rows = self._index.rows(places)
        return list(map(reading.as_given, rows["given"].to_pylist(), self._index.pictures(rows)))

    def _choose(self, queries: list[_Query], shots: int) -> list[Indices]:
        settings = self._settings
        method = self._method
        examples = [query.example for query in queries]
        if shots < 0 or shots > len(self) or (method.uses_k and shots > settings.k):
            raise InputError(
                f"shots ({shots}) must be from 0 to the number of rows ({len(self)}), and at most k ({settings.k})"
            )
        if not shots:
            return [np.empty(0, np.int64)] * len(queries)
        if (method.is_oracle or method.drafting(self._task)) and not all(example.answer for example in examples):
            raise InputError(f"'{method.name}' compares the query's answer or caption; give a first one as `draft`")

        spaces = {modality: self._space(modality, examples) for modality in self._index.spaces}
        ranked = method.choose(Problem(self._pool(queries), shots, spaces, settings.k, settings.seed, settings.weight))
        order = (settings.order if method.ranks else None) or method.order
        return [
            row[arrangement(order, shots, settings.seed, one.id)] for row, one in zip(ranked, examples, strict=True)
        ]

    def _pool(self, queries: list[_Query]) -> Pool:
        index = self._index
        forbidden = [np.empty(0, np.int64)] * len(queries)
        if self._settings.own_image == "exclude":
            thumbnails = {query.example.images: query.thumbnails for query in queries}
            showing = {pictures: index.showing(pictures, own) for pictures, own in thumbnails.items()}
            forbidden = [showing[query.example.images] for query in queries]
        ids = [query.example.id for query in queries]
        pool = replace(index.pool, query_ids=ids, forbidden=forbidden, one_per_image=self._settings.one_per_image)
        if pool.groups is None:
            return pool
        groups = [index.group_numbers[require_known(query.group, index.group_numbers, "group")] for query in queries]
        return replace(pool, query_groups=np.array(groups))

    def _space(self, modality: str, queries: list[PromptExample]) -> Space:
        vectors = self._encode("image" if modality == "cross" else modality, queries)
        return replace(self._index.spaces[modality], query_vectors=vectors, query_rows=np.arange(len(queries)))
