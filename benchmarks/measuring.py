"""Timing, and printing what was timed."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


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


def ratio(work: str, ours: float, baseline: float, target: float | None = None, note: str = "") -> None:
    verdict = "" if target is None else f" (target {target:g}x: {'met' if baseline / ours >= target else 'MISSED'})"
    print(f"{work}: ours {ours:.2f} s, baseline {baseline:.1f} s, {baseline / ours:.1f}x{verdict} {note}", flush=True)
