"""Reading the user's YAML files over the bundled defaults."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from mmices.config.schema import Config
from mmices.errors import InputError, listing
from mmices.files import bundled, read_text
from mmices.selection.methods import METHODS

Options = TypeVar("Options", bound=BaseModel)


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to convert, since YAML reads `no` as false and `010` as 8."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' stands twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _read(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(read_text(path), _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path}: expected keys such as 'experiments:' at the top")
    return {key: value for key, value in (content or {}).items() if value is not None}


def _another_kind(base: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Whether an entry redefines a predefined name, so that none of the old keys apply."""
    if "layout" in base and "layout" not in given:
        return isinstance(given.get("support") or given.get("source"), str) and "task" in given
    if "base" in base:
        return "function" in given or "file" in given
    return any(key in base and given.get(key, base[key]) != base[key] for key in ("family", "layout"))


def _merge(base: Any, given: Any) -> Any:
    if not isinstance(base, Mapping) or not isinstance(given, Mapping) or _another_kind(base, given):
        return given
    return {**base, **{key: _merge(base.get(key), value) for key, value in given.items()}}


def load_config(files: Sequence[Path] = (), overrides: Mapping[str, Any] | None = None) -> Config:
    merged: dict[str, Any] = {"methods": {name: {"base": name} for name in METHODS}}
    for layer in [*map(_read, [bundled("config.yaml"), *files]), overrides or {}]:
        merged = _merge(merged, layer)
    try:
        return Config.model_validate(merged)
    except ValidationError as error:
        # A list whose only item is wrong is also reported as too short.
        causes = [one for one in error.errors() if not (one["type"] == "too_short" and one["input"])]
        problems = list(dict.fromkeys(map(_describe, causes)))
        source = ", ".join(map(str, files)) or "config.yaml"
        raise InputError(
            f"{source}: {problems[0]}" if len(problems) == 1 else f"{source}:{listing(problems)}"
        ) from None


def validated(kind: type[Options], given: Mapping[str, Any]) -> Options:
    """For options that a user's code gives."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise InputError(_describe(error.errors()[0])) from None


def _describe(problem: Mapping[str, Any]) -> str:
    keys = list(problem["loc"])
    if keys[:1] in (["datasets"], ["models"]):
        del keys[2:3]  # pydantic inserts the layout or family here
    message = problem["msg"].removeprefix("Value error, ")
    if isinstance(problem["input"], str) and problem["type"] != "value_error":
        message += f", not '{problem['input']}'"
    place = ".".join(str(key) for key in keys if not isinstance(key, int) and key != "[key]")
    return f"{place}: {message}" if place else message
