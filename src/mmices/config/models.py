"""What a model is made of, in each family."""

from string import Formatter
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mmices.config.base import Count, Location, Strict
from mmices.tasks import Task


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


class NewTokens(Strict):
    vqa: Count = 5
    caption: Count = 20


class Instruction(Strict):
    vqa: str = "Answer the question with a single word or short phrase."
    caption: str = "Describe the image in one short sentence."


class Neural(Strict):
    engine: Literal["fast", "reference"] = "fast"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    beams: Annotated[int, Field(ge=1, le=16)] = 3
    max_new_tokens: NewTokens = NewTokens()
    template: dict[Task, Template] = Field(default_factory=dict)
    context: Count | None = None
    overflow: Literal["error", "drop-demonstrations"] = "error"
    billions: Annotated[float, Field(gt=0)] | None = None  # of parameters; only sizes cluster jobs


class OpenFlamingo(Neural):
    family: Literal["open_flamingo"]
    checkpoint: Location
    language_model: Location
    vision: Location = "ViT-L-14-quickgelu/openai"
    cross_attention_every: Count


class Idefics(Neural):
    family: Literal["idefics"]
    path: Location


class Transformers(Neural):
    family: Literal["transformers"]
    path: Location
    instruction: Instruction = Instruction()
    tiles: bool = False


class Baseline(Strict):
    family: Literal["baseline"]
    rule: Literal["majority-vote", "copy-last"]


NeuralModel = Annotated[OpenFlamingo | Idefics | Transformers, Field(discriminator="family")]
Model = Annotated[OpenFlamingo | Idefics | Transformers | Baseline, Field(discriminator="family")]
