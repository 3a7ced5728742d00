"""Rough costs, from counts alone. They size cluster jobs and `mmices plan`, and never affect a result."""

from collections.abc import Iterable

from mmices.backends.backend import backend_for
from mmices.cells import Cell
from mmices.config.schema import Config
from mmices.models.family import family_of
from mmices.options.datasets import Size
from mmices.options.models import ModelOptions
from mmices.targets.declaration import task_of
from mmices.workflow.paths import Paths

TEXT_TOKENS = 20  # of one demonstration
UNKNOWN_BILLIONS = 8.0
REFERENCE_MINUTES_PER_PROMPT = 0.1
IMAGES_PER_SECOND = 200  # decoding on a job's processors is the limit, not the GPU
TEXTS_PER_SECOND = 2000


def billions(model: ModelOptions) -> float:
    return (getattr(model, "billions", None) or UNKNOWN_BILLIONS) if family_of(model).weights else 0.0


def inference_minutes(paths: Paths, cells: Iterable[Cell]) -> float:
    """Two operations per parameter and token. Cells whose prompts are prefixes of each other count once."""
    config = paths.config
    demonstrations: dict[object, float] = {}
    queries = 0.0
    for cell in cells:
        model = config.models[cell.model]
        backend = backend_for(model)
        size = paths.source(cell.view).size
        prompts = paths.prompt_set(cell, shots=1)
        per_token = 2e9 * billions(model) * size.queries * backend.slowdown
        example_tokens = TEXT_TOKENS + family_of(model).image_tokens
        queries += per_token * (example_tokens + task_of(config, cell.view.dataset).decoding_tokens)

        operations = per_token * example_tokens * cell.demonstrations
        if backend.shares_work and paths.method(cell).features == ("image",) and not paths.method(cell).seeded:
            operations *= (size.query_images or size.queries) / size.queries  # the questions on an image share them
        is_nested = backend.shares_work and cell.shots > 0 and prompts.best_first
        key = (cell.model, prompts.file) if is_nested else cell
        demonstrations[key] = max(demonstrations.get(key, 0), operations)
    return (queries + sum(demonstrations.values())) / (config.slurm.tflops * 1e12) / 60


def encoding_minutes(paths: Paths, cells: Iterable[Cell]) -> float:
    return images_shown(paths, cells) / IMAGES_PER_SECOND / 60


def sample_minutes(config: Config, purpose: str) -> float:
    """Of `verify` or `adopt`, for one model."""
    return (config.verify.prompts if purpose == "verify" else 64) * REFERENCE_MINUTES_PER_PROMPT


def images_shown(paths: Paths, cells: Iterable[Cell]) -> int:
    """At most so many distinct images, counting those that datasets share once."""
    wanted: dict[object, int] = {}
    sizes: dict[object, int] = {}
    for cell in cells:
        source = paths.source(cell.view)
        folder = getattr(source.dataset, "images", None)
        wanted[folder] = wanted.get(folder, 0) + source.size.queries * (cell.shots + 1)
        sizes[folder] = max(sizes.get(folder, 0), source.size.images)
    return sum(min(wanted[folder], sizes[folder]) for folder in wanted)


def feature_minutes(size: Size, modality: str) -> float:
    """Of a view's `image`, `text` or `draft` features."""
    if modality == "image":
        return size.images / IMAGES_PER_SECOND / 60
    return (size.queries + (size.support if modality == "text" else 0)) / TEXTS_PER_SECOND / 60


def image_cache_bytes(model: ModelOptions, images: int) -> int:
    """In bfloat16."""
    return 2 * images * family_of(model).image_values(billions(model)) if backend_for(model).shares_work else 0


def weight_bytes(model: ModelOptions) -> int:
    return int(billions(model) * 1e9 * (4 if getattr(model, "dtype", "") == "float32" else 2))


def memory_mb(model: ModelOptions | None) -> int:
    """Of the host, which the weights pass through."""
    return 12_000 + (weight_bytes(model) * 3 // 2 // 10**6 if model else 0)
