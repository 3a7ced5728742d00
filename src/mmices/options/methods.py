"""The options of entries under `methods` and `settings`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mmices.cells import Order
from mmices.options.base import Function, Several, Strict, UserPath


class MethodOptions(Strict):
    """A way to choose demonstrations: a built-in one, a Python function, or lists from a file."""

    base: str | None = None
    function: Function | None = None
    file: UserPath | None = None
    order: Order | None = None
    one_per_image: bool = False
    weight: Annotated[float, Field(ge=0, le=1)] = 0.5
    features: tuple[Literal["image", "text"], ...] = ("image", "text")
    seeded: bool = True
    listed: Literal["nearest-first", "nearest-last"] | None = None  # the order of the file's lists
    reads: Several[UserPath] | None = None  # the function's data files, so that a change to them is noticed

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.base, self.function, self.file)) != 1:
            raise ValueError("give exactly one of base, function and file")
        if self.reads and self.function is None:
            raise ValueError("reads names the data files of a function, and this method has none")
        if self.listed and self.file is None:
            raise ValueError("listed gives the order of a file's lists, and this method has no file")
        return self


class SettingOptions(Strict):
    """A user's own change to each demonstration."""

    function: Function
    seeded: bool = True
    reads: Several[UserPath] | None = None
