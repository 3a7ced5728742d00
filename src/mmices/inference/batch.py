"""A batch: cells of one model and dataset that are answered together, since their prompts share prefixes."""

from dataclasses import dataclass
from pathlib import Path

from mmices.prompts.order import PromptSet
from mmices.source import Code

MOST_COMPARED = 64  # prompts that `adopt` answers anew


@dataclass(frozen=True)
class BatchCell:
    name: str
    prompts: PromptSet
    is_shared: bool = False  # whether its queries have the same demonstrations


@dataclass(frozen=True)
class Batch:
    """Its file tells a cluster node all that it needs, and tells later runs which batch answered a cell."""

    model: Path
    examples: Path
    cells: dict[str, BatchCell]  # by the fingerprint of their answers
    shards: int  # jobs, each with a share of the queries
    code: Code

    @property
    def prompt_sets(self) -> list[PromptSet]:
        return [cell.prompts for cell in self.cells.values()]


@dataclass(frozen=True)
class DatasetPrompts:
    """The prompts of some cells of one dataset, from which a sample is to be drawn."""

    name: str
    examples: Path
    sets: list[PromptSet]
    metric: Path | None = None
