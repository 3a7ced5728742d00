"""The options that models of all families share. A family's own are in its module under `models/families`."""

from string import Formatter
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mmices.options.base import Count, Several, Strict, TaskName
from mmices.tasks import TASKS


class Template(Strict):
    """A prompt is the prefix, one example per demonstration, and the query's example up to its answer."""

    prefix: str = ""
    example: str

    @property
    def pieces(self) -> list[tuple[str, str]]:
        """Each field of the example with the text before it, and last the text after the answer."""
        pieces = []
        text = ""
        for literal, field, _, _ in Formatter().parse(self.example):
            text += literal
            if field is not None:
                pieces.append((text, field))
                text = ""
        return [*pieces, (text, "")]

    @property
    def fields(self) -> list[str]:
        return [field for _, field in self.pieces[:-1]]

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        if self.fields[-1:] != ["answer"] or sorted(self.fields[:-1]) not in (["image"], ["image", "question"]):
            raise ValueError("an example has {image}, for questions {question}, and last {answer}, once each")
        if any(spec or conversion for _, _, spec, conversion in Formatter().parse(self.example)):
            raise ValueError("a field of the example takes no format: write {answer}, not {answer:.20} or {answer!r}")
        for key in ("prefix", "example"):
            if "<image>" in getattr(self, key):
                raise ValueError(
                    f"the {key} has <image>, which no picture would fill; an example's {{image}} writes it"
                )
        return self


class ModelOptions(Strict):
    family: str
    zero_shot_demonstrations: Annotated[int, Field(ge=0, le=32)] = 0  # shown without images at `shots: 0`


class ChatOptions(Strict):
    """How demonstrations become the turns of a chat."""

    instruction: dict[TaskName, str] = Field(default_factory=dict)
    system: str | None = None
    turns: Literal["many", "one"] | None = None  # by default the dataset's
    max_pixels: Count | None = None


class LocalOptions(ModelOptions):
    """Of a model whose weights run here."""

    engine: Literal["fast", "reference"] = "fast"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    beams: Annotated[int, Field(ge=1, le=16)] = 3
    max_new_tokens: dict[TaskName, Count] = Field(default_factory=dict)
    template: dict[TaskName, Template] = Field(default_factory=dict)
    context: Count | None = None
    overflow: Literal["error", "drop-demonstrations"] = "error"
    ignore_tensors: Several[str] | None = None  # patterns of extra ones in the weight files
    billions: Annotated[float, Field(gt=0)] | None = None  # of parameters; only sizes cluster jobs

    def template_for(self, task: str) -> Template | None:
        return self.template.get(task) or self.template.get(TASKS[task].template)

    @model_validator(mode="after")
    def _templates_suit_their_tasks(self) -> Self:
        for task, template in self.template.items():
            if ("question" in template.fields) != TASKS[task].has_question:
                problem = "needs {question}" if TASKS[task].has_question else "has no question to fill {question} with"
                raise ValueError(f"template.{task}: the example of this task {problem}")
        return self


class FlamingoOptions(LocalOptions):
    """As in the Flamingo paper, zero shots are two demonstrations without their images."""

    zero_shot_demonstrations: Annotated[int, Field(ge=0, le=32)] = 2
