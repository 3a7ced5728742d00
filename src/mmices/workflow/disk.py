"""The disk space that a run needs, and where."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from PIL import Image

from mmices.cells import Cell, View
from mmices.devices import processor_has_bfloat16, visible_gpus
from mmices.download.archives import archive_path
from mmices.download.weights import Kind, hub_cache, is_cached, is_local
from mmices.files import RESULTS, nearest_existing
from mmices.grouping import grouped
from mmices.models.family import family_of
from mmices.results import IMAGE_CACHE
from mmices.workflow import estimates, sizes
from mmices.workflow.plan import Plan

_PHOTOGRAPH = (640, 480)  # for a dataset whose pictures are not on disk yet
_PHOTOGRAPH_BYTES = 165_000  # COCO's mean

# Measured on runs of the workflow.
_PREDICTION_BYTES = 180  # over the store, the shards, the generations and the scores
_CELL_BYTES = 30_000  # its files' own structure, and the whole prompts that the report shows
_EXAMPLE_BYTES = 100
_IMAGE_BYTES = 500  # its entries in the indexes


@dataclass(frozen=True)
class Need:
    what: str
    folder: Path
    size: float  # in bytes
    remedy: str | None  # None where the run gets by with less


def gigabytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:,.1f} MB"


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(nearest_existing(folder)).free


def shortages(needs: list[Need]) -> Iterator[str]:
    """Per file system that cannot hold what has to go there."""
    binding = [need for need in needs if need.remedy and need.size]
    by_system = grouped(binding, lambda need: nearest_existing(need.folder).stat().st_dev)
    for together in by_system.values():
        free = free_bytes(together[0].folder)
        if sum(need.size for need in together) > free:
            parts = " and ".join(f"{gigabytes(need.size)} of {need.what} in {need.folder}" for need in together)
            remedies = ", or ".join(str(need.remedy) for need in together)
            yield f"The run needs {parts}, where {gigabytes(free)} are free. Free some space, or {remedies}."


def weights_to_fetch(plan: Plan) -> list[tuple[str, Kind]]:
    """An open_clip name takes seconds to look up, so it counts as missing unless the disk is nearly full."""
    is_roomy = free_bytes(hub_cache()) > 20e9
    from_hub = [(location, kind) for location, kind in plan.missing_weights if not is_local(location)]
    return [
        (location, kind)
        for location, kind in from_hub
        if (kind == "clip" and is_roomy) or not is_cached(location, kind)
    ]


def download_needs(plan: Plan, hub_sizes: Mapping[str, int] | None = None) -> list[Need]:
    """`hub_sizes` has what the hub says of weights that the config does not list."""
    downloads = plan.config.downloads
    # An archive and its files are both there until it is unpacked.
    archives = sum(
        downloads.archives[name].megabytes * 1e6 * (1 if archive_path(downloads, name).exists() else 2)
        for name in plan.missing_archives
    )
    weights = sum(
        sizes.stored_bytes(plan.paths, location, kind) or (hub_sizes or {}).get(location, 0)
        for location, kind in weights_to_fetch(plan)
    )
    return [
        Need("data", downloads.folder, archives + single_images(plan) * _PHOTOGRAPH_BYTES, "set downloads.folder"),
        Need("weights", hub_cache(), weights, "set HF_HOME"),
    ]


def single_images(plan: Plan) -> int:
    sources = [plan.paths.source(view) for view in plan.views if not plan.paths.examples(view).exists()]
    return sum(source.size.images for source in sources if source.image_url)


def results_need(plan: Plan) -> Need:
    paths = plan.paths
    total = sum(paths.source(cell.view).size.queries * _PREDICTION_BYTES + _CELL_BYTES for cell in plan.pending_cells)
    for view in plan.views:
        size = paths.source(view).size
        if not paths.examples(view).exists():
            total += (size.support + size.queries) * _EXAMPLE_BYTES + size.images * _IMAGE_BYTES
    for file, cell in plan.missing_features.items():
        size = paths.source(cell.view).size
        rows = {"image": size.images, "text": size.support + size.queries, "draft": size.queries}
        modality = plan.modality_of(file)
        matrix = rows.get(modality, rows["text"]) * _feature_width(plan, cell, modality) * 4
        total += 2 * matrix  # the cache holds as much again
    return Need("results and retrieval features", RESULTS, total, "work in another folder")


def _feature_width(plan: Plan, cell: Cell, modality: str) -> int:
    if modality in ("image", "cross"):
        settings = sizes.settings_of(plan.paths, *plan.paths.encoder(cell, "image"), "open_clip_config.json")
        return settings.get("model_cfg", {}).get("embed_dim", 768)
    return sizes.settings_of(plan.paths, *plan.paths.encoder(cell, "text"), "config.json").get("hidden_size", 768)


def image_cache_need(plan: Plan) -> Need:
    by_model = grouped(plan.pending_cells, lambda cell: cell.model)
    shapes = {view: _picture_shapes(plan, view) for view in plan.views}
    total = 0.0
    for model, cells in by_model.items():
        if sizes.running_backend(plan.paths, model).shares_work:
            shown = [shape for view in {cell.view for cell in cells} for shape in shapes[view]]
            values = _image_values(plan, model, shown) * estimates.images_shown(plan.paths, cells)
            total += values * _value_bytes(plan.config.models[model].dtype)  # type: ignore[attr-defined]
    bound = plan.config.image_cache_gigabytes
    return Need("image cache", IMAGE_CACHE, total if bound is None else min(total, bound * 1e9), None)


def _image_values(plan: Plan, model: str, shapes: list[tuple[int, int]]) -> float:
    options = plan.config.models[model]
    family = family_of(options)
    locations = family.locations(options)
    files = {name: sizes.settings_of(plan.paths, *locations[role], name) for role, name in family.size_files}
    return mean(family.image_values(options, files, shape) for shape in shapes)


def _value_bytes(dtype: str) -> int:
    if dtype == "auto":
        return 2 if shutil.which("sbatch") or visible_gpus() or processor_has_bfloat16() else 4
    return 4 if dtype == "float32" else 2


def _picture_shapes(plan: Plan, view: View) -> list[tuple[int, int]]:
    """Widths and heights, of a sample."""
    shapes = []
    for file in plan.paths.source(view).some_images:
        with suppress(OSError, ValueError), Image.open(file) as image:  # a job reports it
            shapes.append(image.size)
    return shapes or [_PHOTOGRAPH]
