"""A random-weight OF-3B at its real size, in the published layout, through the workflow: its peak memory."""

from argparse import Namespace
from math import prod
from pathlib import Path

from benchmarks.material import run_bench, write_config
from mmices.files import files_under
from mmices.hardware import best_device, choose_dtype
from mmices.models.networks.tensors import catalogue
from tests.project import stored_predictions
from tests.real_sizes import write_open_flamingo


def run(options: Namespace) -> None:
    entry = write_open_flamingo("of-3b", Path("of-3b"), ["Question:What color is the circle? Short answer:red"])
    stored = catalogue(file for file in files_under([Path("of-3b")]) if file.suffix != ".json")
    sizes = {name.removeprefix("lang_encoder."): prod(one.shape) for name, one in stored.items()}
    for dtype in dict.fromkeys([choose_dtype(options.dtype, best_device()), choose_dtype("float32", best_device())]):
        write_config(
            options,
            {"of-3b": entry | {"dtype": str(dtype).removeprefix("torch.")}},
            methods=["random"],
            shots=[4],
            max_queries=8,
        )
        before, (time, memory) = stored_predictions(), run_bench()
        weights = sum(sizes.values()) * dtype.itemsize / 1e9
        print(
            f"{dtype}: {stored_predictions() - before} answers in {time:.0f} s; peak {memory:.1f} GB "
            f"for {weights:.1f} GB of weights (target {1.3 * weights + 2:.1f} GB)",
            flush=True,
        )
