"""The options that models of all families share. A family's own are in its module under `models/families`."""

from string import Formatter
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mmices.options.base import Count, Strict, TaskName


class Template(Strict):
    """A prompt is the prefix, one example per demonstration, and the query's example up to its answer."""

    prefix: str = ""
    example: str

    @model_validator(mode="after")
    def _fields(self) -> Self:
        fields = [field for _, field, _, _ in Formatter().parse(self.example) if field is not None]
        if fields[-1:] != ["answer"] or sorted(fields[:-1]) not in (["image"], ["image", "question"]):
            raise ValueError("an example has {image}, for questions {question}, and last {answer}, once each")
        return self


class ModelOptions(Strict):
    family: str


class LocalOptions(ModelOptions):
    """Of a model whose weights run here."""

    engine: Literal["fast", "reference"] = "fast"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    beams: Annotated[int, Field(ge=1, le=16)] = 3
    max_new_tokens: dict[TaskName, Count] = Field(default_factory=dict)
    template: dict[TaskName, Template] = Field(default_factory=dict)
    context: Count | None = None
    overflow: Literal["error", "drop-demonstrations"] = "error"
    billions: Annotated[float, Field(gt=0)] | None = None  # of parameters; only sizes cluster jobs
