"""Which of a prompt file's demonstrations a cell shows, and in what order."""

from dataclasses import dataclass
from pathlib import Path

from mmices.cells import Order
from mmices.draws import random_number
from mmices.prompts.prompt import Protocol


@dataclass(frozen=True)
class PromptSet:
    """One cell's prompts: the first demonstrations in a file, in some order."""

    file: Path
    demonstrations: int
    with_images: bool
    order: Order
    seed: int | None
    protocol: Protocol

    @property
    def best_first(self) -> bool:
        return self.order == "nearest-first"

    def ranks(self, query_id: str) -> list[int]:
        return arrangement(self.order, self.demonstrations, self.seed, query_id)


def arrangement(order: Order, shots: int, seed: int | None, query_id: str) -> list[int]:
    """The ranks of the demonstrations in the order that the prompt shows them."""
    ranks = list(range(shots))
    if order == "shuffled":
        return sorted(ranks, key=lambda rank: random_number("order", seed, query_id, rank))
    return ranks[::-1] if order == "nearest-last" else ranks
