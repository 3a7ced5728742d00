"""A model whose weights, if it has any, are on disk. Heavy libraries load only when needed."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from mmices.download.weights import Weights, resolve
from mmices.files import digest, read_record, write_record
from mmices.models.family import PromptFormat, families, family_of
from mmices.models.limits import token_limit
from mmices.models.replies import ReplyRule
from mmices.options.models import ModelOptions
from mmices.prompts.prompt import Prompt, Protocol, Request

if TYPE_CHECKING:
    from mmices.models.networks.network import Network
    from mmices.models.text.prompter import Prompter


@dataclass(frozen=True)
class _Saved:
    name: str
    options: dict[str, Any]
    weights: dict[str, Weights]


class Model:
    def __init__(self, name: str, options: ModelOptions, weights: Mapping[str, Weights]) -> None:
        self.name = name
        self.options: Any = options  # of the class that its family names
        self.weights = dict(weights)
        self.family = family_of(options)
        self._formats: dict[str, PromptFormat] = {}
        self._continuations = lru_cache(256)(lambda task, choices: tuple(map(self.format(task).continuation, choices)))

    @classmethod
    def resolved(cls, name: str, options: ModelOptions) -> "Model":
        """Outside the workflow: finds or downloads the weights, and pins nothing."""
        locations = family_of(options).locations(options)
        return cls(name, options, {role: resolve(*location) for role, location in locations.items()})

    @classmethod
    def load(cls, file: Path) -> "Model":
        saved = read_record(file, _Saved)
        options = families()[saved.options["family"]].options.model_validate(saved.options)
        return cls(saved.name, options, saved.weights)

    def save(self, file: Path) -> None:
        write_record(file, _Saved(self.name, self.options.model_dump(), self.weights))

    @property
    def weights_digest(self) -> str:
        return digest({role: weights.digest for role, weights in self.weights.items()})

    def obstacle(self, engine: str) -> str | None:
        """Why that engine cannot run this model, if it cannot."""
        return self.family.obstacle(self, engine) if self.family.obstacle else None

    @cached_property
    def engine(self) -> str:
        """The one that its options name, or else the next that can run it."""
        engines = list(self.family.backends)
        return next(one for one in engines[engines.index(self.options.engine) :] if not self.obstacle(one))

    def announce_fallback(self) -> None:
        if self.engine != (wanted := self.options.engine):
            print(
                f"The {wanted} engine has no support for {self.obstacle(wanted)}; using the {self.engine} engine.",
                file=sys.stderr,
            )

    @property
    def generates(self) -> bool:
        """Whether it has a limit of tokens, as the controls do not."""
        return hasattr(self.options, "max_new_tokens")

    @cached_property
    def prompter(self) -> "Prompter":
        return resolve_name(str(self.family.prompter))(self)

    @cached_property
    def network(self) -> "Network":
        return resolve_name(str(self.family.network))(self)

    def with_options(self, **changes: Any) -> "Model":
        return Model(self.name, self.options.model_copy(update=changes), self.weights)

    def format(self, task: str) -> PromptFormat:
        assert self.family.format
        if task not in self._formats:
            self._formats[task] = self.family.format(self.prompter, task)
        return self._formats[task]

    def request(self, prompt: Prompt) -> Request:
        template = self.format(prompt.task)
        text = template.render(prompt.with_choices_listed() if prompt.choices else prompt)
        if prompt.protocol.ranks:
            return Request(
                prompt.query.id, text, prompt.images, 1, (), self._continuations(prompt.task, prompt.choices)
            )
        limit = token_limit(self, prompt.task, prompt.protocol, longest_answers=())
        stops = () if prompt.protocol.is_papers else template.further_stops
        return Request(prompt.query.id, text, prompt.images, limit, stops)

    def reply_rule(self, task: str, protocol: Protocol) -> ReplyRule:
        if protocol.is_papers:
            return ReplyRule(papers_cut=task)
        return self.format(task).reply if self.family.format else ReplyRule()
