"""SmolVLM-256M with its real weights, from cold through the workflow, against transformers' greedy `generate`."""

import re
from argparse import Namespace
from pathlib import Path
from typing import Any

from benchmarks.material import prompts_of_bench, run_bench, write_config
from benchmarks.measuring import figure, ratio, scaled
from mmices.backends.engines.transformers import TransformersEngine
from mmices.config.loading import load_config
from mmices.models.model import Model

NAME = "smolvlm-256m"


def _computing_seconds() -> int:
    """What the jobs' progress bars took: the time in which a model or an encoder ran."""
    total = 0
    for log in Path("logs").rglob("*.log"):
        bars = re.findall(r"([\w -]+): 100%[^\[]*\[(\d+):(\d+)<", log.read_text())
        total += sum({name: 60 * int(minutes) + int(seconds) for name, minutes, seconds in bars}.values())
    return total


def race(options: Namespace, target: float, **experiment: Any) -> None:
    grid = {"methods": ["random", "rices", "mmices"], "shots": [4], "k": [24]}
    encoders = {"image": "ViT-B-32-quickgelu/openai"}
    write_config(options, {NAME: {"dtype": "float32"}}, **grid, **experiment, encoders=encoders)
    cold, _ = run_bench()

    model = Model.resolved(NAME, load_config([Path("my.yaml")]).models[NAME])
    plain = TransformersEngine(model, Path())
    decoding = model.prompter.decoding(experiment=True)
    requests = [model.request(prompt) for prompts in prompts_of_bench().values() for prompt in prompts]

    def generate(chosen: list[int]) -> None:
        plain.run(plain.inputs([requests[index] for index in chosen]), decoding, requests[0].max_new_tokens)

    assert plain.network  # its loading is not timed
    baseline, size = scaled(generate, list(map(len, model.prompter.encode(requests))), [1, 3])
    images = {picture.key for request in requests for picture in request.images}
    work = f"{len(requests):,} prompts on {len(images)} images, cold"
    ratio(work, cold, baseline, target, f"[baseline batch {size}]")
    figure(f"{work}: start-up and checks, in seconds", cold - _computing_seconds())


def run(options: Namespace) -> None:
    race(Namespace(**vars(options) | {"data": None}), 4)
