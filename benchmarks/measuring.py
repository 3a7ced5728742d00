"""Timing, and printing what was timed."""

import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

FIGURES: dict[str, list[float]] = defaultdict(list)  # by name, one for each repeat


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The best of some repeats, waiting for the GPU if there is one."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def process(*command: str | Path) -> tuple[float, float]:
    """A command's seconds, and the most gigabytes that it or any one of its descendants held."""
    # Through a small parent, since a child's peak starts at the size of the process that made it.
    parent = (
        "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:], stdout=sys.stderr);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(status)"
    )
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", parent, *map(os.fspath, command)], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr[-4000:])
    return time.perf_counter() - start, int(done.stdout) * 1024 / 1e9


def mmices(*arguments: str) -> tuple[float, float]:
    return process(sys.executable, "-m", "mmices", *arguments)


def figure(name: str, value: float, note: str = "") -> None:
    FIGURES[name].append(value)
    print(f"{name}: {value:,.2f}" + (f" [{note}]" if note else ""), flush=True)


def ratio(work: str, ours: float, baseline: float, target: float | None = None, note: str = "") -> None:
    FIGURES[f"{work}: our seconds"].append(ours)
    FIGURES[f"{work}: times faster"].append(baseline / ours)
    verdict = "" if target is None else f" (target {target:g}x: {'met' if baseline / ours >= target else 'MISSED'})"
    print(f"{work}: ours {ours:.2f} s, baseline {baseline:.1f} s, {baseline / ours:.1f}x{verdict} {note}", flush=True)


def scaled(run: Callable[[list[int]], Any], lengths: Sequence[int], sizes: Sequence[int]) -> tuple[float, int]:
    """A baseline's seconds for all prompts and its best batch size: one random batch per size, scaled by tokens."""
    rng, rates = random.Random(0), {}
    for size in sizes:
        chosen = rng.sample(range(len(lengths)), min(size, len(lengths)))
        rates[size] = seconds(lambda chosen=chosen: run(chosen)) / sum(lengths[index] for index in chosen)
    best = min(rates, key=rates.__getitem__)
    return rates[best] * sum(lengths), best
