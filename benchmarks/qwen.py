"""Qwen2.5-VL-7B at its real widths on both engines, against transformers' greedy `generate`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import synthetic
from benchmarks.engine import ON_GPU, WholeLastLayer, depth_cut, prefill_share
from benchmarks.measuring import ratio, scaled, seconds
from mmices.backends.backend import backend_for
from mmices.backends.engines.transformers import TransformersEngine
from mmices.grouping import in_order
from tests.goldens import model_of
from tests.real_sizes import write_qwen2_5_vl

QUERIES = 64
_SIDE = 448 if ON_GPU else 224  # pixels, which make 256 or 64 tokens
_TARGETS = {"fast": 10, "general": 5}


def run(options: Namespace) -> None:
    shown = synthetic.examples(200, 200, _SIDE)
    model = model_of(
        write_qwen2_5_vl(Path("qwen"), synthetic.texts(shown), depth_cut(options)) | {"dtype": options.dtype}
    )
    prompter = model.prompter
    decoding = replace(prompter.decoding(experiment=False), stops=())  # so that every side generates five tokens
    requests = list(map(model.request, synthetic.prompts(shown, [16], QUERIES, fixed=True)))
    warming = [requests[0]._replace(text="Hello", images=())]

    lengths = list(map(len, prompter.encode(requests)))

    def baseline_seconds() -> tuple[float, int]:
        plain = TransformersEngine(model, Path())
        plain.run(plain.inputs(warming), decoding, 1)
        sizes = [1, 2, 4, 8] if ON_GPU else [1, 2, 4]
        return scaled(
            lambda chosen: plain.run(plain.inputs([requests[one] for one in chosen]), decoding, 5), lengths, sizes
        )

    baseline, size = baseline_seconds()
    for name, target in _TARGETS.items():
        engine: Any = backend_for(model.options, name).open(model, Path(name))
        in_order(engine.generate(warming, prompter.encode(warming), decoding))  # loads the model
        if name == "fast":
            engine.decoder = WholeLastLayer(**vars(engine.decoder))
        time = seconds(lambda engine=engine: in_order(engine.generate(requests, prompter.encode(requests), decoding)))
        work = f"The {name} engine, {QUERIES} queries after 16 fixed shots, cold"
        ratio(work, time, baseline, target, f"[baseline batch {size}, {lengths[0]} tokens a prompt]")
        if name == "fast":
            unshared = list(map(model.request, synthetic.prompts(shown, [4], 64 if ON_GPU else 6)))
            prefill_share("Qwen2.5-VL", engine, unshared)
