"""What the workflow asks of the inference stage."""

from dataclasses import dataclass
from pathlib import Path

from mmices.cells import Cell
from mmices.config.models import Baseline, Model
from mmices.models.families import Family
from mmices.prompts.files import PromptSet


@dataclass(frozen=True)
class Subject:
    """A model, and the records of where its weights are."""

    name: str
    model: Model
    weights: dict[str, Path]

    def family(self) -> Family:
        assert not isinstance(self.model, Baseline)
        return Family.from_records(self.model, self.weights)


@dataclass(frozen=True)
class Assignment:
    """Cells of one view, each with its prompts and the file that its generations go to."""

    examples: Path
    cells: list[Cell]
    prompts: list[PromptSet]
    outputs: list[Path]
