"""What the benchmarks of the paper's two families share."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.measuring import figure, ratio, scaled, seconds
from mmices.backends.engines.fast import FastEngine
from mmices.engine.decoder import Decoder
from mmices.engine.planner import batches
from mmices.engine.run import Batch, token_budget
from mmices.grouping import in_order
from mmices.hardware import best_device, device_name, ready
from mmices.models.model import Model
from mmices.prompts.prompt import Prompt, Request

ON_GPU = best_device().type == "cuda"


def depth_cut(options: Namespace) -> int:
    return options.cut or (1 if ON_GPU else 8)


@torch.inference_mode()
def dense_rate(dtype: torch.dtype) -> float:
    """Operations a second of one large linear layer, on the better of the two kernels."""
    size = 8192 if ON_GPU else 4096
    layer = ready(nn.Sequential(nn.Linear(size, size, bias=False, dtype=dtype)), best_device())
    x = torch.randn(size, size, dtype=dtype, device=best_device())
    return 2 * size**3 / min(seconds(lambda: layer(x), 5), seconds(lambda: x @ x, 3))


def texts_of(prompts: dict[int, list[Prompt]], template: str) -> list[str]:
    return [
        template.format(shown.question, shown.answer)
        for prompt in prompts[32]
        for shown in (*prompt.demonstrations, prompt.query)
    ]


class WholeLastLayer(Decoder):
    """Skipping most of the last layer saves 3% at full depth, but would flatter a model of four layers."""

    def forward(self, step: Any, cache: Any, lookup: Any, wanted: Tensor | None = None) -> tuple[Tensor, Tensor]:
        hidden, queries = super().forward(step, cache, lookup)
        return (hidden, queries) if wanted is None else (hidden[wanted], queries[wanted])


class Contest:
    """One model on both sides. Nothing ends a generation early, so both generate the same number of tokens."""

    def __init__(self, name: str, model: Model, prompts: dict[int, list[Prompt]]) -> None:
        self.name, self.prompter, self.engine = name, model.prompter, FastEngine(model, Path(name, "images"))
        self.decoding = replace(self.prompter.decoding(experiment=False), stops=())
        counts = {shots: len(found) if ON_GPU else {4: 64}.get(shots, 20) for shots, found in prompts.items()}
        self.requests = {
            shots: [self.prompter.request(one) for one in found[: counts[shots]]] for shots, found in prompts.items()
        }
        self.engine.decoder = WholeLastLayer(**vars(self.engine.decoder))
        self.encoding = seconds(
            lambda: self.engine.encode_images([image for one in self.requests[4] for image in one.images])
        )
        self.engine.encode_images([image for one in self.requests[32] for image in one.images])
        self.ours(self.requests[4][:2])
        print(f"{name}: {self.engine.dtype} on {device_name(self.engine.device)}")

    def ours(self, requests: Sequence[Request]) -> float:
        return seconds(lambda: in_order(self.engine.generate(requests, self.prompter.encode(requests), self.decoding)))

    def race(self, baseline: Callable[[list[Request]], Any], single: float | None, together: float | None) -> None:
        """The targets are for one cell, and for four shot counts together."""
        baseline(self.requests[4][:1])
        per_token = {}
        for shots in self.requests if together else (4, 32):
            requests = self.requests[shots]
            lengths = list(map(len, self.prompter.encode(requests)))
            sizes = [size for size in (1, 2, 4, 8, 16, 32) if size * shots <= (256 if ON_GPU else max(32, 2 * shots))]
            total, size = scaled(
                lambda chosen, requests=requests: baseline([requests[index] for index in chosen]), lengths, sizes
            )
            per_token[shots] = total / sum(lengths)
            if single and shots in (4, 32):
                ours, work = self.ours(requests), f"{self.name}, {len(requests)} prompts of {shots} shots"
                ratio(
                    f"{work}, warm",
                    ours,
                    total,
                    single,
                    f"[baseline batch {size}, {sum(lengths) // len(lengths)} tokens a prompt]",
                )
                if shots == 4:
                    ratio(f"{work}, cold", ours + self.encoding, total)
        if together:
            chosen = {shots: requests[: len(self.requests[32])] for shots, requests in self.requests.items()}
            total = sum(
                per_token[shots] * sum(map(len, self.prompter.encode(requests))) for shots, requests in chosen.items()
            )
            ours = self.ours([request for requests in chosen.values() for request in requests])
            ratio(f"{self.name}, 4, 8, 16 and 32 shots together, warm", ours, total, together)


def linear_parameters(decoder: Decoder) -> int:
    """Without the embedding, and the head of the same size."""
    return decoder.parameters - 2 * sum(weight.numel() for weight in decoder.embed.parameters())


@torch.inference_mode()
def prefill_share(name: str, engine: FastEngine, requests: list[Request]) -> None:
    """Only the linear layers' operations are counted, against one large layer on the same kernel."""
    decoder = engine.decoder
    tokens = engine.model.prompter.encode(requests)
    indices = next(batches(tokens, 3, token_budget(decoder, max(map(len, tokens)))))
    batch = Batch(decoder, [tokens[index] for index in indices], engine.features(requests), 3)
    rate = 2 * linear_parameters(decoder) * len(batch.tree.ids) / seconds(batch.prefill)
    share = 100 * rate / dense_rate(engine.dtype)
    figure(f"{name}, prefill: percent of the dense rate (target {50 if ON_GPU else 70})", share)
