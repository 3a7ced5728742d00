"""One line that says what is running, how far the run is, and how long it may still take.

Jobs write their progress bars to their logs, which this reads, on a cluster too. The time left is each job's estimate,
scaled by how the estimates of its kind have held so far.
"""

import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mmices.workflow.job import CLEAR_LINE, subject_of
from mmices.workflow.lookup import Lookup
from mmices.workflow.resources import phases

_BAR = re.compile(r"\| (\d+)/(\d+) \[([\d:]+)<[^\]]*?(image|text|prompt)")
_SECONDS_BETWEEN_LINES = 30  # where the line cannot be rewritten, and the same jobs are still running

_Kind = tuple[str, str]  # a model or an encoder, and a unit of work


class _Bar(NamedTuple):
    done: int
    total: int
    seconds: int


def bars_in(log: Path) -> dict[str, _Bar]:
    """The latest for each unit."""
    text = ""
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4096))
        text = file.read().decode(errors="replace")
    return {
        unit: _Bar(
            int(done), int(total), sum(int(part) * 60**place for place, part in enumerate(clock.split(":")[::-1]))
        )
        for done, total, clock, unit in _BAR.findall(text)
    }


def duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:,.1f} hours"
    return f"{seconds / 60:.0f} minutes" if seconds >= 90 else f"{max(seconds, 1):.0f} s"


class Progress:
    def __init__(self, workflow: Any, find: Lookup) -> None:
        self._workflow = workflow
        self._jobs = list(workflow.dag.needrun_jobs())
        self._estimates = {job: phases(find, job.name, job.wildcards) for job in self._jobs if job.log}
        self._bars: dict[Any, dict[str, _Bar]] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _follow(self) -> None:
        is_terminal = sys.stderr.isatty()
        said: list[Any] = []
        since = time.monotonic()
        while not self._stopping.wait(0.5):
            running = sorted((job for job in self._workflow.scheduler.running.copy() if job.log), key=str)
            waited = time.monotonic() - since
            if running and is_terminal:
                sys.stderr.write(CLEAR_LINE + self._line(running)[: shutil.get_terminal_size().columns - 1])
            elif running and (waited >= _SECONDS_BETWEEN_LINES or (running != said and waited >= 2)):
                sys.stderr.write(self._line(running) + "\n")
                said = running
                since = time.monotonic()
            sys.stderr.flush()
        sys.stderr.write(CLEAR_LINE if is_terminal else "")

    def _line(self, running: list[Any]) -> str:
        for job in running[:64]:
            self._bars[job] = self._bars.get(job, {}) | bars_in(Path(job.log[0]))
        first = max(running, key=lambda job: sum(self._estimates[job].values()))
        bars = [f", {bar.done:,} of {bar.total:,} {unit}s" for unit, bar in self._bars.get(first, {}).items()]
        others = f", and {len(running) - 1} more" if len(running) > 1 else ""
        steps = f"{sum(map(self._workflow.dag.finished, self._jobs)):,} of {len(self._jobs):,} steps"
        what = f"{first.name} {subject_of(dict(first.wildcards.items()))}".strip()
        return f"[{steps}{self._time_left(running)}] {what}{''.join(bars[-1:])}{others}"

    def _work(self) -> Iterator[tuple[_Kind, float, float, int]]:
        """Per job and unit: its kind, its estimate, the share that is done, and the seconds that the bar has shown."""
        for job, estimates in self._estimates.items():
            is_over = self._workflow.dag.finished(job) or job in self._workflow.scheduler.failed
            bars = self._bars.get(job, {})
            for unit, estimate in estimates.items():
                kind = (job.wildcards.get("model") or job.wildcards.get("encoder"), unit)
                bar = bars.get(unit, _Bar(0, 1, 0))
                share = bar.done / max(1, bar.total)
                if is_over or (unit == "image" and "prompt" in bars):
                    yield kind, estimate * share, 1, bar.seconds
                else:
                    yield kind, estimate, share, bar.seconds

    def _time_left(self, running: list[Any]) -> str:
        spent: dict[_Kind, list[float]] = {}  # the seconds that were taken, and the estimate for that work
        left: dict[_Kind, float] = {}
        for kind, estimate, share, seconds in self._work():
            left[kind] = left.get(kind, 0) + estimate * (1 - share)
            if seconds and estimate * share:
                taken, expected = spent.get(kind, (0, 0))
                spent[kind] = [taken + seconds, expected + estimate * share]
        if not spent or not any(left.values()):
            return ""
        scales = {kind: taken / expected for kind, (taken, expected) in spent.items()}
        seconds_left = sum(estimate * scales.get(kind, max(scales.values())) for kind, estimate in left.items())
        at_once = max(1, sum(bool(self._estimates[job]) for job in running))
        is_measured = all(kind in scales for kind, estimate in left.items() if estimate)
        return f", {'about' if is_measured else 'very roughly'} {duration(seconds_left / at_once)} left"
