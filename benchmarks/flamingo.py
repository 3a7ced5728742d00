"""OpenFlamingo at its real widths, against open_flamingo's `generate` with its key-value cache on."""

import os
import shutil
from argparse import Namespace
from pathlib import Path

from benchmarks.engine import Contest, depth_cut, prefill_share, texts_of
from benchmarks.material import random_prompts
from mmices.backends.engines.open_flamingo import OriginalEngine
from mmices.backends.environment import build_environment
from mmices.config.loading import load_config
from mmices.models.networks import flamingo_layers
from mmices.targets.catalogue import find_targets
from tests.goldens import model_of
from tests.real_sizes import write_open_flamingo

TARGETS = {"of-3b": (8, None), "of-4b": (7, 12), "of-9b": (4.5, None)}


class _ShallowOriginal(OriginalEngine):
    module = "benchmarks.shallow_original"


def run(options: Namespace) -> None:
    build_environment("envs/open_flamingo.txt")
    prompts, cut, depth = random_prompts(options), depth_cut(options), flamingo_layers.PERCEIVER_DEPTH
    flamingo_layers.PERCEIVER_DEPTH = max(1, depth // cut)
    os.environ["PERCEIVER_DEPTH"] = str(flamingo_layers.PERCEIVER_DEPTH)
    for name, targets in TARGETS.items():
        entry = write_open_flamingo(name, Path(name), texts_of(prompts, "Question:{} Short answer:{}"), cut)
        model = model_of(entry | {"dtype": options.dtype})
        contest = Contest(name, model, prompts)
        original = _ShallowOriginal(model, Path())
        contest.race(
            lambda requests, original=original, decoding=contest.decoding: original.run(requests, decoding), *targets
        )
        prefill_share(name, contest.engine, contest.requests[32])
        del contest, original
        shutil.rmtree(name)
    flamingo_layers.PERCEIVER_DEPTH = depth

    [table] = find_targets(load_config(), ["table18"])
    repeated, once = (
        sum(cell.demonstrations + 1 for cell in cells)
        for cells in ([row.cells[0] for row in table.rows] * 5, table.cells)
    )
    print(f"Not repeating seeds saves a further {repeated / once:.2f}x of a main table's examples (a count).")
