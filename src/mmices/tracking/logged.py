"""What this working folder last logged for one model, so that a run with nothing new need not ask MLflow."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mmices.config.schema import Tracking
from mmices.errors import DamagedFile
from mmices.files import digest, read_record
from mmices.reporting.target_results import TargetResults
from mmices.tracking.store import current_runs


@dataclass(frozen=True)
class LoggedTarget:
    fingerprint: str
    runs: list[str]


Logged = dict[str, LoggedTarget]


def read_logged(file: Path) -> Logged:
    try:
        return read_record(file, Logged) if file.exists() else {}
    except DamagedFile:
        return {}


def fingerprint(tracking: Tracking, target: TargetResults) -> str:
    return digest(tracking.uri, tracking.experiment, [entry.files for entry in target.entries])


def is_logged(tracking: Tracking, targets: Iterable[TargetResults], logged: Logged) -> bool:
    """A server is taken to have kept what it was given. The embedded store is a file that anyone can empty."""
    runs = set()
    for target in targets:
        if target.name not in logged or logged[target.name].fingerprint != fingerprint(tracking, target):
            return False
        runs.update(logged[target.name].runs)
    return tracking.uri is not None or runs <= current_runs()
