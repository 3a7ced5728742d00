"""A target with the files of its results."""

from dataclasses import dataclass
from pathlib import Path

from mmices.cells import Cell


@dataclass(frozen=True)
class Entry:
    """A row of a target, with one file per seed."""

    label: Cell
    files: list[Path]
    panel: str = ""
    follows_paper: bool = False
    seeds: tuple[int | None, ...] = ()  # of the files


@dataclass(frozen=True)
class TargetResults:
    name: str
    title: str
    entries: list[Entry]
    baseline: str | None = None

    @property
    def is_experiment(self) -> bool:
        """The paper's targets have titles, and a user's experiment has only its name."""
        return self.title == self.name

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(file for entry in self.entries for file in entry.files))
