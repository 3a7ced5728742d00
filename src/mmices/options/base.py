"""Types that all parts of the configuration share."""

import os.path
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from mmices.errors import require_known, suggestion
from mmices.tasks import TASKS


class Strict(BaseModel):
    """A frozen record that refuses keys it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; {suggestion(str(key), cls.model_fields)}")
        return given


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,47}", text):
        raise ValueError("a name becomes part of file names: use up to 48 letters, digits, '.', '-' and '_'")
    return text


def _path(text: Any) -> Any:
    return os.path.expanduser(text.replace("\\", "/")) if isinstance(text, str) else text  # noqa: PTH111


def _function(text: str) -> str:
    if not text.rpartition(":")[0]:
        raise ValueError("write a function as FILE.py:NAME or MODULE:NAME")
    return text


def _typed(value: Any) -> Any:
    """The config's scalars arrive as text, and a template or a server would take "false" for true."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    for kind in (int, float, bool) if isinstance(value, str) else ():
        with suppress(ValidationError):
            return TypeAdapter(kind).validate_python(value)
    return value


Item = TypeVar("Item")

Name = Annotated[str, AfterValidator(_name)]
UserPath = Annotated[Path, BeforeValidator(_path)]
Location = Annotated[str, BeforeValidator(_path)]  # a local path, or an id on the Hugging Face hub
Function = Annotated[Location, AfterValidator(_function)]
Keyword = Annotated[str, AfterValidator(str.lower)]  # the name of a record, in any letter case
TaskName = Annotated[Keyword, AfterValidator(lambda name: require_known(name, TASKS))]
Count = Annotated[int, Field(ge=1)]
Values = Annotated[dict[str, Any], AfterValidator(_typed)]  # to pass on to someone else's code
Several = Annotated[
    tuple[Item, ...],
    Field(min_length=1),
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    AfterValidator(lambda items: tuple(dict.fromkeys(items))),
]
