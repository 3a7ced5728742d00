"""`mmices plan`: what is done and what is left."""

from collections import Counter
from collections.abc import Iterator

from mmices.backends.backend import backend_for
from mmices.download.weights import is_local
from mmices.files import files_under
from mmices.models.family import family_of
from mmices.results import IMAGE_CACHE
from mmices.workflow import estimates
from mmices.workflow.batches import grouped
from mmices.workflow.notices import outdated_answers
from mmices.workflow.plan import Plan

_RESULT_BYTES = 150  # per prediction, over the store, the generations and the scores
_FEATURE_BYTES = 2 * 768 * 4  # in the cache and in the view's matrix


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:,.0f} MB"


def gpu_jobs(plan: Plan) -> Iterator[tuple[str, float]]:
    """The rule and the minutes of each."""
    paths = plan.paths
    for file, cell in plan.missing_features.items():
        modality = next(name for name, one in paths.all_features(cell).items() if one == file).partition("_")[0]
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


def _downloads_line(plan: Plan) -> str:
    config = plan.config
    archive_bytes = sum(config.downloads.archives[name].megabytes for name in plan.missing_archives) * 1e6
    sources = [plan.paths.source(view) for view in plan.views if not plan.paths.examples(view).exists()]
    singles = sum(source.size.images for source in sources if source.image_url)
    hub = {location for location in plan.missing_weights if not is_local(location[0])}
    models = [config.models[name] for name in plan.models]
    hub_bytes = sum(estimates.weight_bytes(one) for one in models if hub & set(family_of(one).locations(one).values()))
    return (
        f"{len(plan.missing_archives)} archives ({_gigabytes(archive_bytes)}), {singles:,} single images, "
        f"{len(hub)} sets of weights unless the hub's cache has them ({_gigabytes(hub_bytes)} or more)"
    )


def _disk_line(plan: Plan, prompts: int) -> str:
    caches = [
        estimates.image_cache_bytes(plan.config.models[model], estimates.images_shown(plan.paths, cells))
        for model, cells in grouped(plan.pending_cells, lambda cell: cell.model).items()
    ]
    sizes = [plan.paths.source(view).size for view in {cell.view for cell in plan.missing_features.values()}]
    features = sum(size.images + size.support for size in sizes) * _FEATURE_BYTES
    return (
        f"up to {_gigabytes(sum(caches))} of image cache ({_gigabytes(max(caches, default=0))} for the largest model), "
        f"{_gigabytes(features)} of features, {_gigabytes(prompts * _RESULT_BYTES)} of results"
    )


def forecast(plan: Plan) -> str:
    jobs = list(gpu_jobs(plan))
    by_rule = ", ".join(f"{count} {rule}" for rule, count in Counter(rule for rule, _ in jobs).items())
    prompts = sum(plan.paths.source(cell.view).size.queries for cell in plan.pending_cells)
    held = sum(file.stat().st_size for file in files_under([IMAGE_CACHE])) if IMAGE_CACHE.exists() else 0
    lines = {
        "Cells": _cells_line(plan),
        "Prompts": f"about {prompts:,}, less any that the prediction store already has",
        "Jobs": f"{len(jobs):,} on a GPU ({by_rule})" if jobs else "0 on a GPU",
        "Downloads": _downloads_line(plan),
        "Disk": _disk_line(plan, prompts),
        "": f"{IMAGE_CACHE} holds {_gigabytes(held)} now, and may be deleted between runs",
        "GPU hours": f"about {sum(minutes for _, minutes in jobs) / 60:,.1f}",
        "Basis": f"2 operations per parameter and token, {estimates.TEXT_TOKENS} text tokens a demonstration, "
        f"shared prefixes once, {plan.config.slurm.tflops:g} TFLOP/s (slurm.tflops), "
        f"{estimates.IMAGES_PER_SECOND} images/s; an estimate, not a measurement",
    }
    table = "\n".join(f"{key:10} {text}" for key, text in lines.items())
    return "\n\n".join([table, *outdated_answers(plan)])
