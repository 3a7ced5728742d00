"""Cells: the unit of results, named by the configuration alone."""

from dataclasses import dataclass, replace
from typing import Literal

Order = Literal["nearest-first", "nearest-last", "shuffled"]


@dataclass(frozen=True)
class View:
    """A dataset, or one seeded subset of it."""

    dataset: str
    max_queries: int | None = None
    max_support: int | None = None

    @property
    def subset(self) -> str:
        sides = {"queries": self.max_queries, "support examples": self.max_support}
        return ", ".join(f"at most {size} {side}" for side, size in sides.items() if size)

    @property
    def name(self) -> str:
        sides = {"q": self.max_queries, "s": self.max_support}
        return self.dataset + "".join(f"+{side}{size}" for side, size in sides.items() if size)


@dataclass(frozen=True)
class Cell:
    """One model answering every query of a view in one way. A field that cannot change the outcome is None."""

    model: str
    view: View
    method: str
    shots: int
    setting: str = "standard"
    seed: int | None = None
    k: int | None = None
    order: Order | None = None
    one_per_image: bool = False
    draft_shots: int | None = None
    image_encoder: str | None = None
    text_encoder: str | None = None
    zero_shot_demonstrations: int | None = None  # shown without images
    own_image: bool = False  # whether a query's own image may be its demonstration
    per_shot: int | None = None  # demonstrations, where a dataset's protocol makes a shot more than one
    draft_method: str | None = None  # that chooses the draft's demonstrations

    @property
    def demonstrations(self) -> int:
        return self.shots * (self.per_shot or 1) or self.zero_shot_demonstrations or 0

    @property
    def variant(self) -> str:
        """The method with the options that tell it from its siblings."""
        options = [
            self.k is not None and f"k{self.k}",
            self.draft_shots is not None and f"draft{self.draft_shots}",
            self.order,
            self.one_per_image and "one-per-image",
            self.own_image and "own-image",
        ]
        return "+".join([self.method, *(option for option in options if option)])

    @property
    def name(self) -> str:
        setting = [] if self.setting == "standard" else [self.setting]
        seed = [] if self.seed is None else [f"seed{self.seed}"]
        return " ".join([self.model, self.view.name, self.variant, *setting, f"{self.shots}-shot", *seed])


def draft_of(cell: Cell) -> Cell | None:
    """The cell whose answers stand in for the query's own, where a method compares those."""
    if cell.draft_shots is None:
        return None
    if not cell.draft_shots:
        imageless = cell.zero_shot_demonstrations
        return Cell(
            cell.model, cell.view, "random", 0, seed=0 if imageless else None, zero_shot_demonstrations=imageless
        )
    draft = Cell(cell.model, cell.view, str(cell.draft_method), cell.draft_shots, per_shot=cell.per_shot)
    return replace(draft, seed=0) if draft.method == "random" else replace(draft, image_encoder=cell.image_encoder)
