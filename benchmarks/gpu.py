"""Everything to check and measure on a GPU, with random weights and no network. A CPU runs it in miniature."""

import gc
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks import synthetic
from benchmarks.engine import ON_GPU, WholeLastLayer, dense_rate, depth_cut, linear_parameters
from benchmarks.measuring import figure, seconds
from mmices.engine.kernels import can_join
from mmices.engine.planner import depth_first
from mmices.grouping import in_order
from mmices.hardware import best_device, device_name
from mmices.inference.answering import Answering, Block
from mmices.prompts.prompt import Prompt, Request
from tests import goldens
from tests.chat_models import ON_FAST_ENGINE, write_chat_model
from tests.real_sizes import write_chat_7b, write_open_flamingo

TARGETS = {"of-3b": 50, "of-9b": 60, "chat-7b": 55}  # percent of the dense rate
_MOST_ROUNDING = 0.1  # the mean error of bfloat16 logits, over their deviation


def _stand_ins() -> Iterator[tuple[str, dict[str, Any]]]:
    yield from ((name, goldens.spec(name)) for name in goldens.NAMES)
    for kind in ON_FAST_ENGINE:
        yield kind, {"family": "transformers", "path": str(write_chat_model(kind, Path(kind))), "dtype": "float32"}


def _parity(name: str, entry: dict[str, Any]) -> bool:
    exact = goldens.runner_of(entry)
    rounded = goldens.runner_of(entry | {"dtype": "bfloat16"})
    asked = goldens.requests(exact.model)
    if name in goldens.NAMES:
        wanted = [case["beam"]["tokens"] for case in goldens.expected(name)]
    else:
        asked = [request for request in asked if len(request.images) <= 3][:6]
        plain = goldens.reference_engine(exact.model).generate(asked, [], exact.prompter.decoding(experiment=False))
        wanted = [list(one.tokens) for one in in_order(plain)]
    equal = sum(ours == theirs for ours, theirs in zip(exact.tokens(asked), wanted, strict=True))

    logits = exact.logits(asked)
    error = float((rounded.logits(asked) - logits).abs().mean() / logits.std())

    shared = "<image>Is this a square? yes\n" * 24
    pictures = (goldens.picture("00.png"),) * 24
    on_trunk = [Request("", f"{shared}Question:{' a' * number}", pictures, 3) for number in range(6)]
    is_joined = exact.tokens(on_trunk, budget=600) == [exact.tokens([one])[0] for one in on_trunk]

    passed = equal == len(asked) and error < _MOST_ROUNDING and is_joined
    print(
        f"{name}: {'passed' if passed else 'FAILED'}. float32: {equal} of {len(asked)} generations as the original's, "
        f"and {'equal' if is_joined else 'others'} on a trunk. bfloat16: logits off by {error:.1%} of their deviation.",
        flush=True,
    )
    return passed


def _rate(answering: Answering, blocks: list[list[Prompt]]) -> float:
    """Operations a second, from prompts to stored answers. Counted: the linear layers, on each distinct prefix once."""
    shutil.rmtree(answering.identity.folder, ignore_errors=True)
    prompter = answering.model.prompter
    tokens = 0
    for prompts in blocks:
        encoded = prompter.encode(list(map(prompter.request, prompts)))
        tokens += sum(map(len, encoded)) - int(depth_first(encoded)[1].sum())
    linear = linear_parameters(answering.answerer.decoder)
    return 2 * linear * tokens / seconds(lambda: list(answering.answer(partial(Block, one) for one in blocks)))


def _measure(name: str, options: Namespace, dense: float) -> None:
    shown = synthetic.examples(20_000, 2000 if ON_GPU else 8)
    write = write_chat_7b if name == "chat-7b" else partial(write_open_flamingo, name)
    entry = write(Path(name), synthetic.texts(shown), depth_cut(options))
    answering = Answering(goldens.model_of(entry | {"dtype": options.dtype}))
    answering.answerer.encode_images([one.images[0] for one in shown])
    answering.answerer.decoder = WholeLastLayer(**vars(answering.answerer.decoder))
    if name == "chat-7b":
        shots, queries = ([32], 24) if ON_GPU else ([2], 1)
    else:
        shots, queries = ([4, 8, 16, 32], 512) if ON_GPU else ([4, 8], 2)
    blocks = [synthetic.prompts(shown, shots, queries, seed) for seed in range(3)]

    _rate(answering, [blocks[0][:2]])  # loads the kernels
    rate = _rate(answering, blocks)
    figure(f"{name}: percent of the dense rate (target {TARGETS[name]})", 100 * rate / dense)
    figure(f"{name}: TFLOP/s, to set as slurm.tflops", rate / 1e12)

    for kernel in (SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION) if ON_GPU else (SDPBackend.MATH,):
        with suppress(torch.OutOfMemoryError), sdpa_kernel([kernel, SDPBackend.MATH], set_priority=True):
            figure(f"{name}: the same percentage with {kernel.name}", 100 * _rate(answering, blocks[:1]) / dense)

    if name == "chat-7b" and ON_GPU:
        torch.cuda.reset_peak_memory_stats()
        many = synthetic.prompts(shown, [256], 200, fixed=True)
        figure(f"{name}: percent of the dense rate after 256 fixed shots", 100 * _rate(answering, [many]) / dense)
        figure(f"{name}: their peak in GB", torch.cuda.max_memory_allocated() / 1e9)
    shutil.rmtree(name)


def run(options: Namespace) -> None:
    device = best_device()
    print(f"torch {torch.__version__} on {device_name(device)}")
    failed = [name for name, entry in _stand_ins() if not _parity(name, entry)]
    if not all(can_join(128, dtype, device) for dtype in (torch.float32, torch.bfloat16)):
        failed.append("the kernels for trunks, without which many shots are slow")

    dense = dense_rate(torch.bfloat16 if options.dtype == "auto" else getattr(torch, options.dtype))
    figure("Dense TFLOP/s", dense / 1e12)
    for name in TARGETS:
        _measure(name, options, dense)
        gc.collect()
        torch.cuda.empty_cache()
    if failed:
        sys.exit(f"Parity failed for {', '.join(failed)}")
