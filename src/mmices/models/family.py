"""What a model family is. To add one, add a module to `families/`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

from mmices.discovery import records_in
from mmices.download.weights import Kind
from mmices.models.replies import ReplyRule
from mmices.options.models import ModelOptions
from mmices.prompts.prompt import Prompt

if TYPE_CHECKING:
    from mmices.models.model import Model


class PromptFormat(Protocol):
    """A template: how a prompt is written, and so where a reply to it ends."""

    @property
    def reply(self) -> ReplyRule: ...

    @property
    def further_stops(self) -> tuple[int, ...]: ...

    def render(self, prompt: Prompt) -> str: ...

    def continuation(self, answer: str) -> str:
        """What follows a prompt in which the query becomes a demonstration with this answer, to the end of its turn."""


@dataclass(frozen=True)
class Family:
    """Heavy code is named as `module:Class`, so that a run can be planned without importing it.

    The source of `prompter` and `network`, with all that they import, is the family's arithmetic: an edit there
    sets the stored answers aside. An edit to the family's own module does not, as a prompt's text is in its key.
    """

    name: str
    options: type[ModelOptions]
    backends: Mapping[str, str]  # by the option `engine`, the fastest first
    weights: Mapping[str, Kind] = field(default_factory=dict)  # the options that locate weights
    prompter: str | None = None  # a Prompter, made from a Model
    network: str | None = None  # a Network, made from a Model
    format: Callable[[Any, str], PromptFormat] | None = None  # given the prompter and a task
    in_paper: bool = False  # whether the paper's protocol binds it on the paper's datasets
    needs_demonstrations: bool = False  # and so has no 0-shot score
    libraries: tuple[str, ...] = ()  # that define a part of the model, so that an upgrade can change its answers
    obstacle: Callable[["Model", str], str | None] | None = None  # what keeps a model off an engine, and onto the next
    check: str | None = None  # a function of a Model, to call before any run
    can_be_probed: bool = False
    parts: Callable[[Any], tuple[str, str, str]] = lambda options: ("none", "", "")  # weights, vision, language
    about: Callable[[Any], str] = lambda options: ""  # for the report, where a reader would not know the model
    image_tokens: int = 0  # for estimates: what an image adds to a prompt
    # For estimates: the numbers in an image's features, given the options, `size_files` by name, and width and height.
    image_values: Callable[[Any, Mapping[str, Any], tuple[int, int]], int] = lambda options, files, shape: 0
    size_files: tuple[tuple[str, str], ...] = ()  # an option in `weights`, and a JSON file there; empty if unknown

    def locations(self, options: ModelOptions) -> dict[str, tuple[str, Kind]]:
        """Each set of weights that a model is made of: its location, and how to resolve that."""
        return {role: (getattr(options, role), kind) for role, kind in self.weights.items()}


@cache
def families() -> dict[str, Family]:
    return records_in("mmices.models.families", "FAMILY")


def family_of(options: ModelOptions) -> Family:
    return families()[options.family]
