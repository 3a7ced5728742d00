"""`mmices plan`: what is done and what is left."""

from collections import Counter
from collections.abc import Iterator

from mmices.backends.backend import backend_for
from mmices.cells import Cell
from mmices.files import files_under
from mmices.grouping import grouped
from mmices.prompts.settings import no_image, setting_of
from mmices.results import IMAGE_CACHE
from mmices.workflow import disk, estimates, sizes
from mmices.workflow.disk import gigabytes
from mmices.workflow.notices import outdated_answers
from mmices.workflow.plan import Plan


def gpu_jobs(plan: Plan) -> Iterator[tuple[str, float]]:
    """The rule and the minutes of each."""
    paths = plan.paths
    for file, cell in plan.missing_features.items():
        modality = plan.modality_of(file)
        rule = "extract_draft_features" if modality == "draft" else "extract_features"
        yield rule, estimates.feature_minutes(paths.source(cell.view).size, modality)
    for model in plan.models:
        if not backend_for(plan.config.models[model]).on_gpu:
            continue
        batches = [batch for batch in plan.pending if batch.model == model]
        # The first to run encodes the images that they have in common.
        minutes = estimates.encoding_minutes(paths, (cell for batch in batches for cell in batch.cells))
        encodings = [batch for batch in batches if batch.is_to_be_encoded]
        yield from (("encode_images", minutes / len(encodings)) for _ in encodings)
        for batch in batches:
            minutes = estimates.inference_minutes(paths, batch.cells) / len(batch.shards)
            yield from (("infer", minutes) for shard in batch.shards if not shard.exists())
    for cell in plan.unprobed:
        yield "probe_model", estimates.inference_minutes(paths, [cell])
    for purpose, cells in plan.goals.sampled.items():
        rule = "compare_engines" if purpose == "verify" else "adopt_answers"
        yield from ((rule, estimates.sample_minutes(plan.config, purpose)) for _ in {cell.model for cell in cells})


def _cells_line(plan: Plan) -> str:
    pending = set(plan.pending_cells)
    unscored = set(plan.unscored)
    total = len(plan.goals.cells)
    line = (
        f"{total:,} in all: {total - len(unscored):,} done, "
        f"{len(unscored & pending):,} to compute, {len(unscored - pending):,} only to score"
    )
    if drafts := pending - unscored:
        line += f"; {len(drafts):,} more as drafts"
    return line


def _requests_line(plan: Plan) -> str:
    lines = []
    for model, cells in grouped(plan.pending_cells, lambda cell: cell.model).items():
        if backend_for(plan.config.models[model]).is_paid:
            sized = [(cell, plan.paths.source(cell.view).size) for cell in cells]
            requests = sum(size.queries for _, size in sized)
            images = sum(size.queries * size.pictures * _examples_pictured(plan, cell) for cell, size in sized)
            lines.append(f"{model}: at most {requests:,} requests with {images:,} images")
    return "; ".join(lines)


def _examples_pictured(plan: Plan, cell: Cell) -> int:
    setting = setting_of(cell.setting, plan.config.settings)
    demonstrations = cell.demonstrations if cell.shots and setting.demonstration is not no_image else 0
    return demonstrations if setting.query is no_image else demonstrations + 1


def _downloads_line(plan: Plan) -> str:
    archive_bytes = sum(plan.config.downloads.archives[name].megabytes for name in plan.missing_archives) * 1e6
    hub = disk.weights_to_fetch(plan)
    unsized = [location for location, kind in hub if sizes.stored_bytes(plan.paths, location, kind) is None]
    return (
        f"{len(plan.missing_archives)} archives ({gigabytes(archive_bytes)}), {disk.single_images(plan):,} single "
        f"images, {len(hub)} sets of weights" + (f" (not counted below: {', '.join(unsized)})" if unsized else "")
    )


def _disk_lines(plan: Plan) -> str:
    needs = [*disk.download_needs(plan), disk.results_need(plan), disk.image_cache_need(plan)]
    lines = [
        f"{gigabytes(need.size)} of {need.what} in {need.folder} ({gigabytes(disk.free_bytes(need.folder))} free)"
        for need in needs
        if need.size
    ]
    held = sum(file.stat().st_size for file in files_under([IMAGE_CACHE])) if IMAGE_CACHE.exists() else 0
    lines.append(f"The image cache holds {gigabytes(held)} now. It stops growing before the disk is full.")
    return f"\n{'':11}".join([*lines, *disk.shortages(needs)])


def forecast(plan: Plan) -> str:
    jobs = list(gpu_jobs(plan))
    by_rule = ", ".join(f"{count} {rule}" for rule, count in Counter(rule for rule, _ in jobs).items())
    prompts = sum(plan.paths.source(cell.view).size.queries for cell in plan.pending_cells)
    lines = {
        "Cells": _cells_line(plan),
        "Prompts": f"about {prompts:,}, less any that the prediction store already has",
        "Jobs": f"{len(jobs):,} on a GPU ({by_rule})" if jobs else "0 on a GPU",
        "Requests": _requests_line(plan),
        "Downloads": _downloads_line(plan),
        "Disk": _disk_lines(plan),
        "GPU hours": f"about {sum(minutes for _, minutes in jobs) / 60:,.1f}",
        "Basis": f"2 operations per parameter and token, {estimates.TEXT_TOKENS} text tokens a demonstration, "
        f"shared prefixes once, {plan.config.slurm.tflops:g} TFLOP/s (slurm.tflops), "
        f"{estimates.IMAGES_PER_SECOND} images/s; an estimate, not a measurement",
    }
    table = "\n".join(f"{key:10} {text}" for key, text in lines.items() if text)
    return "\n\n".join([table, *outdated_answers(plan)])
