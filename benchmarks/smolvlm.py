"""SmolVLM-256M with its real weights, against transformers' `generate` with one tile per image."""

import shutil
from argparse import Namespace
from pathlib import Path

import torch
from transformers.modeling_outputs import BaseModelOutputWithPooling

from benchmarks.material import prompts_of_bench, run_bench, scaled, write_config
from benchmarks.measuring import ratio, seconds
from mmices.backends.engines.fast import FastEngine
from mmices.backends.engines.transformers import TransformersEngine
from mmices.config.loading import load_config
from mmices.engine.run import in_order
from mmices.models.model import Model
from mmices.prompts.prompt import Request
from mmices.results import IMAGE_CACHE

NAME = "smolvlm-256m"


def run(options: Namespace) -> None:
    grid = {"methods": ["random", "rices", "mmices"], "shots": [2, 4, 8], "k": [50]}
    decoding_options = {"dtype": options.dtype, "beams": 3, "max_new_tokens": {"vqa": 5}}  # as in the paper
    write_config(options, {NAME: decoding_options}, **grid, encoders={"image": "ViT-B-32-quickgelu/openai"})
    cold, _ = run_bench()
    for folder in ("predictions", "generations", "scores", "work/batches"):
        shutil.rmtree(f"results/{folder}")
    warm, _ = run_bench()

    model = Model.resolved(NAME, load_config([Path("my.yaml")]).models[NAME])
    [cache] = [folder for folder in IMAGE_CACHE.iterdir() if folder.is_dir()]
    prompter, engine = model.prompter, FastEngine(model, cache)
    plain, decoding = TransformersEngine(model, Path()), prompter.decoding(experiment=True)
    cells = {key: list(map(prompter.request, prompts)) for key, prompts in prompts_of_bench().items()}

    def from_pixels(requests: list[Request]) -> None:
        plain.run(plain.inputs(requests), decoding, requests[0].max_new_tokens)

    def from_features(requests: list[Request]) -> None:
        tokens = prompter.encode(requests)
        inputs = prompter.processor.tokenizer.pad(
            {"input_ids": [one.ids.tolist() for one in tokens]}, padding_side="left", return_tensors="pt"
        )
        features = [torch.cat([engine.images[key] for key in one.image_keys]).to(engine.device) for one in tokens]
        encoded = {"image": BaseModelOutputWithPooling(pooler_output=features)}
        plain.run({**inputs.to(engine.device), "mm_encoder_outputs": encoded}, decoding, requests[0].max_new_tokens)

    def baseline(function, shots: int, methods: list[str], sizes: list[int]) -> float:
        requests = [request for method in methods for request in cells[method, shots]]
        return scaled(
            lambda chosen: function([requests[index] for index in chosen]),
            list(map(len, prompter.encode(requests))),
            sizes,
        )[0]

    from_pixels(cells["random", 2][:1])
    cell = cells["random", 4]
    in_order(engine.generate(cell[:1], prompter.encode(cell[:1]), decoding))
    ours = seconds(lambda: in_order(engine.generate(cell, prompter.encode(cell), decoding)))
    ratio(
        f"One cell of {len(cell)} prompts at 4 shots in {engine.dtype}, warm",
        ours,
        baseline(from_pixels, 4, ["random"], [1, 2, 4]),
        8,
    )
    work = f"Three methods at 2, 4 and 8 shots through the workflow, {9 * len(cell)} prompts"
    ratio(
        f"{work}, cold", cold, sum(baseline(from_pixels, shots, grid["methods"], [1, 3]) for shots in grid["shots"]), 10
    )
    ratio(
        f"{work}, warm",
        warm,
        sum(baseline(from_features, shots, grid["methods"], [1, 2, 4, 8]) for shots in grid["shots"]),
        3,
    )
