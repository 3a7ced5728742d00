"""Cells: the unit of results, named by the configuration alone."""

from dataclasses import dataclass, replace

from mmices.config.schema import Config, Encoders, Method, Order, Setting
from mmices.errors import InputError

ZERO_SHOT_DEMONSTRATIONS = 2
_SEEDED_SETTINGS = {"other-answer", "random-question", "random-words"}


@dataclass(frozen=True)
class Traits:
    """What a method's choice depends on, and where it puts its best demonstration by default."""

    image: bool = False
    text: bool = False
    k: bool = False
    seed: bool = False
    order: Order = "nearest-first"


_TRAITS = {
    "random": Traits(seed=True),
    "fixed": Traits(seed=True),
    "rices": Traits(image=True, order="nearest-last"),
    "text": Traits(text=True, order="nearest-last"),
    "mmices": Traits(image=True, text=True, k=True),
    "text-image": Traits(image=True, text=True, k=True),
    "weighted": Traits(image=True, text=True, order="nearest-last"),
    "mmr": Traits(image=True, k=True, order="nearest-last"),
}


def traits(method: Method) -> Traits:
    if method.base is not None:
        return _TRAITS[method.base]
    if method.file is not None:
        return Traits()
    return Traits(image="image" in method.features, text="text" in method.features, seed=method.seeded)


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
    setting: Setting = "standard"
    seed: int | None = None
    k: int | None = None
    order: Order | None = None
    one_per_image: bool = False
    draft_shots: int | None = None
    image_encoder: str | None = None
    text_encoder: str | None = None

    @property
    def demonstrations(self) -> int:
        return self.shots or ZERO_SHOT_DEMONSTRATIONS

    @property
    def variant(self) -> str:
        """The method with the options that tell it from its siblings."""
        options = [
            self.k is not None and f"k{self.k}",
            self.draft_shots is not None and f"draft{self.draft_shots}",
            self.order,
            self.one_per_image and "one-per-image",
        ]
        return "+".join([self.method, *(option for option in options if option)])

    @property
    def name(self) -> str:
        setting = [] if self.setting == "standard" else [self.setting]
        seed = [] if self.seed is None else [f"seed{self.seed}"]
        return " ".join([self.model, self.view.name, self.variant, *setting, f"{self.shots}-shot", *seed])


def describe(config: Config, cell: Cell, encoders: Encoders) -> Cell:
    """The cell with the options that its method lacks removed, and those that the method fixes filled in."""
    method = config.methods[cell.method]
    uses = traits(method)
    order = method.order or cell.order
    drafted = uses.text and config.datasets[cell.view.dataset].task == "caption"
    return replace(
        cell,
        k=cell.k if uses.k else None,
        order=None if method.base in ("random", "fixed") else order,
        one_per_image=cell.one_per_image or method.one_per_image,
        draft_shots=cell.draft_shots if drafted else None,
        image_encoder=(encoders.image or config.encoders.image) if uses.image else None,
        text_encoder=(encoders.text or config.encoders.text) if uses.text else None,
    )


def distinct(config: Config, described: Cell, seed: int) -> Cell:
    """What has to be computed for a described cell: equal outcomes give equal cells."""
    cell = described
    if cell.shots == 0:
        imageless = cell.setting in ("no-demo-images", "blank-demo-images")
        cell = Cell(cell.model, cell.view, "random", 0, "standard" if imageless else cell.setting)
    if cell.k is not None and cell.k < cell.shots:
        raise InputError(f"{cell.name}: k ({cell.k}) is below the number of shots ({cell.shots})")
    uses = traits(config.methods[cell.method])
    seeded = uses.seed or cell.order == "shuffled" or cell.setting in _SEEDED_SETTINGS
    return replace(cell, seed=seed if seeded else None, order=None if cell.order == uses.order else cell.order)


def draft_of(cell: Cell) -> Cell | None:
    """The cell whose captions stand in for the query text that captioning lacks."""
    return None if cell.draft_shots is None else Cell(cell.model, cell.view, "random", cell.draft_shots, seed=0)
