"""What the thread that drives the device does besides, per block of 4,096 OpenFlamingo prompts."""

import gc
import time
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from benchmarks import synthetic
from benchmarks.measuring import figure
from mmices.engine import run as engine_run
from mmices.inference.answering import Answering, Block
from tests.goldens import model_of
from tests.real_sizes import write_open_flamingo

BLOCKS = 3


def run(options: Namespace) -> None:
    """The device's work is left out: the logits are noise, and no key or value is stored."""
    shown = synthetic.examples(100_000, 4000)
    entry = write_open_flamingo("of-3b", Path("of-3b"), synthetic.texts(shown), cut=24)
    answering = Answering(model_of(entry | {"dtype": "bfloat16"}))
    engine: Any = answering.answerer
    engine.images.fill((one.images[0].key, torch.zeros(64, 1024, dtype=torch.bfloat16)) for one in shown[:4000])
    noise = torch.randn(4 * 4096, 8)

    def forward(step: Any, cache: Any, lookup: Any, wanted: Tensor | None = None) -> tuple[Tensor, None]:
        return noise[: len(step.ids if wanted is None else wanted)], None

    geometry = engine.decoder.geometry
    engine.decoder = mock.Mock(geometry=type(geometry)(0, 1, 1, 8, geometry.dtype, geometry.device, geometry.slopes))
    engine.decoder.configure_mock(forward=forward, head=lambda hidden: hidden)
    engine.model.prompter.banned = ()
    blocks = [partial(Block, synthetic.prompts(shown, [4, 8, 16, 32], 1024, seed)) for seed in range(BLOCKS)]
    gc.set_threshold(100_000)  # as in a job
    pinned = torch.zeros(4000 * 64, 1024, dtype=torch.bfloat16)  # which torch uses again on a GPU, and never frees
    with (
        mock.patch.object(engine_run, "_most_slots", lambda decoder: 1 << 16),
        mock.patch.object(Tensor, "new_empty", lambda like, shape, **_: pinned[: shape[0]]),
    ):
        start = time.thread_time(), time.process_time(), time.perf_counter()
        answered = sum(len(predictions) for _, predictions in answering.answer(blocks))
        driving = time.thread_time() - start[0]
        whole = time.process_time() - start[1]
    assert answered == BLOCKS * 4096
    figure("Processor seconds per block on the driving thread (target 0.5)", driving / BLOCKS)
    figure("On the threads that run ahead", (whole - driving) / BLOCKS)
    figure("Seconds per block with no device to wait for", (time.perf_counter() - start[2]) / BLOCKS)
