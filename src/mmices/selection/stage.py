"""The selection stage: a matrix [queries, shots] of support rows, best first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from mmices.datasets.examples import Examples, numbered
from mmices.download.weights import Weights, read_weights
from mmices.errors import InputError
from mmices.features.own_vectors import read_vectors
from mmices.features.text_check import require_distinguishable
from mmices.features.texts import texts_and_rows
from mmices.files import atomic, read_json, reading, write_text
from mmices.selection import episodes
from mmices.selection.configured import Comparison, Selection, method_of
from mmices.selection.custom import by_function, from_file
from mmices.selection.method import Problem, require_enough
from mmices.selection.pool import Pool, Space, Vectors
from mmices.user_code import load_function


def _pool(examples: Examples, one_per_image: bool, own_image: bool, seed: int | None = None) -> Pool:
    images = examples.support["image_row"].to_numpy().astype(np.int64)
    forbidden = [np.empty(0, np.int64)] * examples.query_count if own_image else examples.own_image()
    classes = numbered(examples.shown_answers[: len(images)])
    pool = Pool(images, examples.queries["id"].to_pylist(), forbidden, one_per_image, classes=classes)
    if examples.facts["groups"]:
        numbers = numbered(examples.table["group"])
        pool = replace(pool, groups=numbers[: len(images)], query_groups=numbers[len(images) :])
    return episodes.two_way(pool, examples, seed or 0) if examples.facts["benchmark_task"] == "open_mi" else pool


def _vectors(features: Path) -> Vectors:
    with reading(features):
        return np.asarray(np.load(features, mmap_mode="r"))


def _space(examples: Examples, modality: str, features: Path, draft_features: Path | None = None) -> Space:
    vectors = _vectors(features)
    if len(vectors) == len(examples.table):  # all differ, or they are the user's own
        all_rows = np.arange(len(vectors))
    elif modality == "image":
        all_rows = examples.table["image_row"].to_numpy().astype(np.int64)
    else:
        all_rows = texts_and_rows(examples, modality)[1]
    support_rows, query_rows = np.split(all_rows, [examples.support_size])
    support = vectors[: support_rows.max() + 1]
    if draft_features:
        return Space(support, support_rows, _vectors(draft_features), np.arange(examples.query_count))
    return Space(support, support_rows, vectors, query_rows)


def check_selections(
    examples: Path,
    encoders: Sequence[Path],
    compared: Sequence[Comparison],
    selections: Sequence[Selection],
    findings: Path,
) -> None:
    """Whatever can be refused before the features exist. `compared` says what each of the encoders is used for."""
    data = Examples(examples)
    pool_for = cache(partial(_pool, data))
    lines = []
    for selection in selections:
        pool = pool_for(selection.one_per_image, selection.own_image)
        require_enough(pool, selection.shots)
        if method_of(selection.options).is_oracle and not all(data.queries["answers"].to_pylist()):
            raise InputError(f"'{selection.method}' chooses by the true answer, and these queries have none")
        if selection.options.function:
            load_function(selection.options.function)
        elif selection.options.file:
            from_file(selection.options, pool, selection.shots, data)
        elif method_of(selection.options).features[:1] == ("text",):
            _require_different_texts(selection.method, data)
        lines.append(f"{selection.method} can choose {selection.shots} of {data.support_size} support examples\n")
    for encoder, comparison in zip(map(read_weights, encoders), compared, strict=True):
        _check_encoder(encoder, comparison, data)
        lines.append(f"{encoder.location} can compare by {comparison.modality}\n")
    write_text(findings, "".join(lines))


def _check_encoder(encoder: Weights, comparison: Comparison, data: Examples) -> None:
    modality = comparison.modality
    if encoder.holds_vectors:
        if comparison.is_drafted or modality not in ("image", "text"):
            raise InputError(f"{encoder.location} holds fixed vectors, and a method here has new texts to encode")
        read_vectors(encoder.path, data)
    elif modality == "cross":
        if encoder.is_of_transformers and "text_config" not in read_json(encoder.path / "config.json"):
            raise InputError(
                f"image-to-text needs an image encoder with a text tower, as CLIP has; {encoder.location} has none"
            )
    elif modality != "image":
        require_distinguishable(texts_and_rows(data, modality)[0], encoder)


def _require_different_texts(method: str, data: Examples) -> None:
    texts = data.support["text"].unique()
    if len(texts) == 1 < data.support_size:
        raise InputError(
            f"'{method}' chooses by text, but every support example has the same one, '{texts[0].as_py()[:60]}', "
            "so every query would get the same demonstrations. Choose by image, with rices."
        )


def select_demonstrations(
    examples: Path,
    selection: Selection,
    chosen: Path,
    image_features: Path | None = None,
    text_features: Path | None = None,
    answered_features: Path | None = None,
    cross_features: Path | None = None,
    draft_features: Path | None = None,
) -> None:
    data = Examples(examples)
    options = selection.options
    spaces = {"image": _space(data, "image", image_features)} if image_features else {}
    for modality, features in {"text": text_features, "answered": answered_features}.items():
        if features:
            spaces[modality] = _space(data, modality, features, draft_features)
    if cross_features:
        images = spaces["image"]
        spaces["cross"] = replace(
            _space(data, "cross", cross_features), query_vectors=images.query_vectors, query_rows=images.query_rows
        )
    pool = _pool(data, selection.one_per_image, selection.own_image, selection.seed)
    method = method_of(options)
    protocol = None if method.ranks else data.facts["benchmark_task"]  # the benchmark's own way to draw at random
    problem = Problem(pool, selection.shots, spaces, selection.k, selection.seed, options.weight)
    if options.function:
        rows = by_function(options.function, problem, data)
    elif options.file:
        rows = from_file(options, pool, selection.shots, data)
    elif protocol == "open_mi":
        rows = episodes.alternating(problem, data)
    elif protocol == "matching_mi":
        rows = episodes.in_pairs(method, problem)
    else:
        rows = method.choose(problem)
    with atomic(chosen) as unfinished, unfinished.open("wb") as file:
        np.save(file, rows.astype(np.int32))
