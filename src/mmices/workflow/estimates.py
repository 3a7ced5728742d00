"""Rough costs, from counts alone. They size cluster jobs and `mmices plan`, and never affect a result."""

from collections.abc import Iterable

from mmices.cells import Cell
from mmices.config.datasets import Size
from mmices.config.models import Baseline, Model, Transformers
from mmices.config.schema import Config
from mmices.workflow.addresses import Addresses

TEXT_TOKENS = 20  # of one demonstration
INLINE_IMAGE_TOKENS = 256
UNKNOWN_BILLIONS = 8.0
REFERENCE_SLOWDOWN = 30
REFERENCE_MINUTES_PER_PROMPT = 0.1
IMAGES_PER_SECOND = 200  # decoding on a job's processors is the limit, not the GPU
TEXTS_PER_SECOND = 2000
_DECODING_TOKENS = {"vqa": 25, "caption": 120}  # beams times steps, weighted for their poorer use of the GPU


def billions(model: Model) -> float:
    return 0.0 if isinstance(model, Baseline) else model.billions or UNKNOWN_BILLIONS


def inference_minutes(addresses: Addresses, cells: Iterable[Cell]) -> float:
    """Two operations per parameter and token. Cells whose prompts are prefixes of each other count once."""
    config = addresses.config
    shared: dict[tuple[object, ...], float] = {}
    total = 0.0
    for cell in cells:
        model = config.models[cell.model]
        slow = getattr(model, "engine", "fast") == "reference"
        per_token = (
            2e9 * billions(model) * addresses.source(cell.view).size.queries * (REFERENCE_SLOWDOWN if slow else 1)
        )
        example = TEXT_TOKENS + INLINE_IMAGE_TOKENS * isinstance(model, Transformers)
        nested = cell.shots and addresses.order(cell) == "nearest-first" and not slow
        key = (cell.model, addresses.prompts(cell)) if nested else (cell,)
        size = addresses.source(cell.view).size
        by_image = config.methods[cell.method].base in ("rices", "mmr") and not slow  # its questions share them
        share = (size.query_images or size.queries) / size.queries if by_image else 1
        shared[key] = max(shared.get(key, 0), per_token * example * cell.demonstrations * share)
        total += per_token * (example + _DECODING_TOKENS[config.datasets[cell.view.dataset].task])
    return (total + sum(shared.values())) / (config.slurm.tflops * 1e12) / 60


def images_shown(addresses: Addresses, cells: Iterable[Cell]) -> int:
    """At most so many distinct images, counting those that datasets share once."""
    wanted: dict[object, int] = {}
    sizes: dict[object, int] = {}
    for cell in cells:
        source = addresses.source(cell.view)
        folder = getattr(source.dataset, "images", None)
        wanted[folder] = wanted.get(folder, 0) + source.size.queries * (cell.shots + 1)
        sizes[folder] = max(sizes.get(folder, 0), source.size.images)
    return sum(min(wanted[folder], sizes[folder]) for folder in wanted)


def feature_minutes(size: Size, modality: str, draft: bool) -> float:
    if modality == "image":
        return size.images / IMAGES_PER_SECOND / 60
    return (size.queries + (0 if draft else size.support)) / TEXTS_PER_SECOND / 60


def image_cache_bytes(model: Model, images: int) -> int:
    """In bfloat16: 64 latents of width 1024 or 1280 for the Flamingos; for others, a guess from their size."""
    if isinstance(model, Baseline) or model.engine == "reference":
        return 0
    inline = INLINE_IMAGE_TOKENS * 2048 if billions(model) > 1 else 64 * 576
    return 2 * images * {"open_flamingo": 64 * 1024, "idefics": 64 * 1280}.get(model.family, inline)


def weight_bytes(model: Model) -> int:
    return int(billions(model) * 1e9 * (4 if getattr(model, "dtype", "") == "float32" else 2))


def memory_mb(config: Config, model: str | None) -> int:
    """Of the host, which the weights pass through."""
    return 12_000 + (weight_bytes(config.models[model]) * 3 // 2 // 10**6 if model else 0)
