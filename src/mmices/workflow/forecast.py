"""`mmices plan`: what is done and what is left."""

from collections import Counter

from mmices.config.models import Baseline
from mmices.download.weights import is_local
from mmices.files import files_under
from mmices.models.families import parts
from mmices.results import IMAGE_CACHE
from mmices.workflow.estimates import IMAGES_PER_SECOND, TEXT_TOKENS, image_cache_bytes, images_shown, weight_bytes
from mmices.workflow.jobs import GPU_RULES
from mmices.workflow.plan import Plan

_RESULT_BYTES = 150  # per prediction, over the store, the generations and the scores
_FEATURE_BYTES = 2 * 768 * 4  # in the cache and in the view's matrix


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:,.0f} MB"


def forecast(plan: Plan) -> str:
    config, at, pending = plan.config, plan.inputs.at, plan.answers.pending
    rules = Counter(job.rule for job in plan.jobs)
    gpu = {rule: rules[rule] for rule in GPU_RULES if rules[rule]}
    prompts = sum(at.source(cell.view).size.queries for cell in pending)
    unscored = set(plan.answers.unscored)
    drafts = len(set(pending) - unscored)

    archives = [job.about for job in plan.jobs if job.rule == "download"]
    archive_bytes = sum(config.downloads.archives[name].megabytes for name in archives) * 1e6
    singles = sum(
        at.source(view).size.images
        for job in plan.jobs
        if job.rule == "examples"
        for view in [job.calls[0]["view"]]
        if at.source(view).image_url
    )
    hub = [job.about for job in plan.jobs if job.rule == "weights" and not is_local(job.about)]
    models = {cell.model: config.models[cell.model] for cell in pending}
    hub_bytes = sum(
        weight_bytes(model)
        for model in models.values()
        if not isinstance(model, Baseline) and any(location in hub for location, _ in parts(model).values())
    )
    caches = {
        name: image_cache_bytes(model, images_shown(at, (cell for cell in pending if cell.model == name)))
        for name, model in models.items()
    }
    views = {cell.view for cell in pending} if rules["features"] else set()
    features = sum(at.source(view).size.images + at.source(view).size.support for view in views) * _FEATURE_BYTES
    held = sum(file.stat().st_size for file in files_under([IMAGE_CACHE])) if IMAGE_CACHE.exists() else 0

    lines = {
        "Cells": f"{len(plan.cells):,} in all: {len(plan.cells) - len(unscored):,} done, "
        f"{len(pending) - drafts:,} to compute, "
        f"{len(unscored - set(pending)):,} only to score" + f"; {drafts:,} more as drafts" * bool(drafts),
        "Prompts": f"about {prompts:,}, less any that the prediction store already has",
        "Jobs": f"{sum(gpu.values()):,} on a GPU"
        + f" ({', '.join(f'{count} {rule}' for rule, count in gpu.items())})" * bool(gpu)
        + f", {len(plan.jobs) - sum(gpu.values()):,} on this host",
        "Downloads": f"{len(archives)} archives ({_gigabytes(archive_bytes)}), {singles:,} single images, "
        f"{len(hub)} sets of weights unless the hub's cache has them ({_gigabytes(hub_bytes)} or more)",
        "Disk": f"up to {_gigabytes(sum(caches.values()))} of image cache "
        f"({_gigabytes(max(caches.values(), default=0))} for the largest model), "
        f"{_gigabytes(features)} of features, {_gigabytes(prompts * _RESULT_BYTES)} of results",
        "": f"{IMAGE_CACHE} holds {_gigabytes(held)} now, and may be deleted between runs",
        "GPU hours": f"about {sum(job.minutes for job in plan.jobs if job.rule in GPU_RULES) / 60:,.1f}",
        "Basis": f"2 operations per parameter and token, {TEXT_TOKENS} text tokens a demonstration, "
        "shared prefixes once, "
        f"{config.slurm.tflops:g} TFLOP/s (slurm.tflops), {IMAGES_PER_SECOND} images/s; an estimate, not a measurement",
    }
    return "\n".join(f"{key:10} {text}" for key, text in lines.items())
