"""Rough costs, from counts alone. They size cluster jobs and `mmices plan`, and never affect a result."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from math import expm1

from mmices.cells import Cell, View
from mmices.config.schema import Config
from mmices.inference.batch import MOST_COMPARED
from mmices.models.family import family_of
from mmices.options.datasets import Size
from mmices.targets.declaration import task_of
from mmices.workflow import sizes
from mmices.workflow.paths import Paths

TEXT_TOKENS = 20  # of one demonstration
_CHOICE_TOKENS = 3
REFERENCE_MINUTES_PER_PROMPT = 0.1
SERVED_MINUTES_PER_PROMPT = 0.005
IMAGES_PER_SECOND = 200  # decoding on a job's processors is the limit, not the GPU
TEXTS_PER_SECOND = 2000


def inference_minutes(paths: Paths, cells: Iterable[Cell]) -> float:
    """Two operations per parameter and token. Cells whose prompts are prefixes of each other count once."""
    config = paths.config
    demonstrations: dict[object, float] = {}
    queries = 0.0
    facts = cache(lambda model: (sizes.running_backend(paths, model), sizes.billions(paths, model)))
    for cell in cells:
        model = config.models[cell.model]
        backend, billions = facts(cell.model)
        size = paths.source(cell.view).size
        prompts = paths.prompt_set(cell, shots=1)
        per_token = 2e9 * billions * size.queries * backend.slowdown
        example_tokens = TEXT_TOKENS + size.pictures * family_of(model).image_tokens
        answer_tokens = task_of(config, cell.view.dataset).decoding_tokens
        if prompts.protocol.ranks:
            answer_tokens = _CHOICE_TOKENS * size.choices
            per_token *= 1 if backend.shares_work else size.choices  # a whole pass for each
        queries += per_token * (example_tokens + answer_tokens)

        operations = per_token * example_tokens * cell.demonstrations
        if backend.shares_work and paths.method(cell).features == ("image",) and not paths.method(cell).seeded:
            operations *= (size.query_images or size.queries) / size.queries  # the questions on an image share them
        if backend.shares_work and paths.method(cell).shared:
            operations /= size.queries
        is_nested = backend.shares_work and cell.shots > 0 and prompts.best_first
        key = (cell.model, prompts.file) if is_nested else cell
        demonstrations[key] = max(demonstrations.get(key, 0), operations)
    return (queries + sum(demonstrations.values())) / (config.slurm.tflops * 1e12) / 60


def encoding_minutes(paths: Paths, cells: Iterable[Cell]) -> float:
    return images_shown(paths, cells) / IMAGES_PER_SECOND / 60


def sample_minutes(config: Config, purpose: str) -> float:
    """Of `verify` or `adopt`, for one model."""
    return (config.verify.prompts if purpose == "verify" else MOST_COMPARED) * REFERENCE_MINUTES_PER_PROMPT


def images_shown(paths: Paths, cells: Iterable[Cell]) -> int:
    """How many distinct images one model's cells are expected to show, were demonstrations drawn at random."""
    queries: dict[object, dict[View, int]] = defaultdict(dict)  # all by image folder, which datasets may share
    draws: dict[object, dict[str, int]] = defaultdict(dict)
    support: dict[object, int] = defaultdict(lambda: 1)
    for cell in cells:
        source = paths.source(cell.view)
        folder = getattr(source.dataset, "images", None)
        method = paths.method(cell)
        query_images = source.size.query_images or source.size.queries
        choosers = query_images if method.features == ("image",) else source.size.queries
        choosers = 1 if method.shared else choosers
        ranking = paths.ranking(cell)  # fewer shots are a prefix of more
        draws[folder][ranking] = max(draws[folder].get(ranking, 0), choosers * cell.shots * source.size.pictures)
        queries[folder][cell.view] = query_images
        support[folder] = max(support[folder], source.size.images - query_images)
    return round(
        sum(
            sum(queries[folder].values()) - images * expm1(-sum(draws[folder].values()) / images)
            for folder, images in support.items()
        )
    )


def feature_minutes(size: Size, modality: str) -> float:
    """Of a view's features in one modality, or of its `draft` features."""
    if modality == "image":
        return size.images / IMAGES_PER_SECOND / 60
    return (size.queries + (0 if modality == "draft" else size.support)) / TEXTS_PER_SECOND / 60


def memory_mb(paths: Paths, model: str | None) -> int:
    """Of the host, which the weights pass through."""
    return 12_000 + (sizes.weight_bytes(paths, model) * 3 // 2 // 10**6 if model else 0)
