"""`mmices.Model`: a model that stays loaded, and answers chats or ranks choices."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from mmices.backends.backend import backend_for
from mmices.backends.environment import build_environment
from mmices.config.loading import load_config, validated
from mmices.download.weights import is_local
from mmices.engine.sequence import Generation
from mmices.errors import InputError, require_known
from mmices.grouping import in_order
from mmices.library.messages import Messages, as_examples, read_turns
from mmices.models.family import families
from mmices.models.model import Model as Configured
from mmices.models.text.chat_format import ChatFormat
from mmices.picture import Picture
from mmices.prompts.chat import Turn
from mmices.prompts.prompt import Prompt, Protocol, Request

_DEFAULT_TOKENS = 128
_TASK = "vqa"  # whose template serves a model without a chat


class Model:
    """`name` is a model in the config, or a hub id or folder for transformers. `options` are a model's keys."""

    def __init__(
        self, name: str | os.PathLike[str], /, configfile: str | os.PathLike[str] | None = None, **options: Any
    ) -> None:
        name = os.fspath(name)
        models = load_config([Path(configfile)] if configfile else []).models
        if name in models:
            options = models[name].model_dump(exclude_unset=True) | options
        elif "family" not in options:
            if is_local(name) and not Path(name).exists():
                require_known(name, models)
            options = {"family": "transformers", "path": name} | options
        family = families()[require_known(options["family"], families(), "family")]
        self._model = Configured.resolved(name, validated(family.options, options))
        if not self._model.generates:
            raise InputError(f"'{name}' is a control, which answers only in an experiment")

        backend = backend_for(self._model.options, self._model.engine)
        if backend.requirements:
            build_environment(backend.requirements)
        self._images = tempfile.TemporaryDirectory()
        engine: Any = backend.open(self._model, Path(self._images.name))
        engine.expects_more_images = True
        self._engine = engine
        self._is_served = not self._model.family.prompter

    def answer(self, messages: Messages | Sequence[Messages], max_new_tokens: int | None = None) -> Any:
        """The reply as text; for a list of chats, a list. Chats that begin alike share that work."""
        chats, is_one = _chats(messages)
        limit = max_new_tokens or self._model.options.max_new_tokens.get(_TASK) or _DEFAULT_TOKENS
        if self._is_served:
            texts = [one.text for one in in_order(self._engine.ask_all(chats, [limit] * len(chats)))]
        else:
            requests = [self._request(turns)._replace(max_new_tokens=limit) for turns in chats]
            texts = [self._model.prompter.decode(one.tokens) for one in self._generate(requests)]
        replies = [self._model.reply_rule(_TASK, Protocol()).clean(text).answer for text in texts]
        return replies[0] if is_one else replies

    def rank(self, messages: Messages | Sequence[Messages], choices: Sequence[str]) -> Any:
        """Log-probabilities by choice, each with the end of its turn; for a list of chats, a list."""
        if self._is_served:
            raise InputError("a server does not give the log-probabilities of choices; use answer")
        if isinstance(choices, str) or not choices or not all(isinstance(one, str) and one for one in choices):
            raise InputError("choices must be a list of texts")
        chats, is_one = _chats(messages)
        continuations = tuple(map(self._model.format(_TASK).continuation, choices))
        requests = [self._request(turns)._replace(continuations=continuations) for turns in chats]
        found = [dict(zip(choices, one.of_choices, strict=True)) for one in self._generate(requests)]
        return found[0] if is_one else found

    def _request(self, turns: list[Turn]) -> Request:
        model = self._model
        if not isinstance(model.format(_TASK), ChatFormat):
            *demonstrations, query = as_examples(turns)
            return model.request(Prompt(_TASK, tuple(demonstrations), query))
        prompter: Any = model.prompter
        if model.options.system and turns[0].role != "system":
            turns = [Turn("system", [model.options.system]), *turns]
        text = prompter.conversation([prompter.message(turn, _is_interleaved(turn)) for turn in turns])
        return Request("", text, tuple(part for turn in turns for part in turn.parts if isinstance(part, Picture)), 1)

    def _generate(self, requests: list[Request]) -> list[Generation]:
        prompter = self._model.prompter
        tokens = prompter.encode(requests)
        for number, (request, encoded) in enumerate(zip(requests, tokens, strict=True), 1):
            prompter.require_fit(request._replace(id=f"chat {number}"), encoded)
        return in_order(batch for _, batch in self._engine.generate_all(requests, tokens))


def _chats(messages: Any) -> tuple[list[list[Turn]], bool]:
    """And whether it was a single one."""
    if isinstance(messages, str | Mapping):
        raise InputError('expected a list of messages, such as [{"role": "user", "content": "Hello"}]')
    is_one = bool(messages) and isinstance(messages[0], Mapping)
    return list(map(read_turns, [messages] if is_one else messages)), is_one


def _is_interleaved(turn: Turn) -> bool:
    """Whether text stands between its images."""
    return sum(is_image for is_image, _ in groupby(isinstance(part, Picture) for part in turn.parts)) > 1
