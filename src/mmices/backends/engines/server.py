"""Asking a server through the openai package, which retries rate limits, server errors and dropped connections."""

import json
import os
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import openai

from mmices.backends.backend import Answered, Prediction
from mmices.errors import InputError
from mmices.models.limits import token_limit
from mmices.picture import Picture
from mmices.prompts.chat import Turn, turns_of
from mmices.prompts.openai_format import openai_messages
from mmices.prompts.prompt import Prompt, Request

if TYPE_CHECKING:
    from mmices.models.model import Model

_HELD_SECONDS = 1  # the longest that an answer waits to be stored
_MALFORMED_TRIES = 3
_FILTERED = ("content_filter", "content_policy_violation")


class ServerAnswerer:
    def __init__(self, model: "Model", images: Path | None = None) -> None:
        self._model = model
        self._options = model.options
        self._limit_field = "max_tokens"
        self._has_answered = False
        self.facts: dict[str, Any] = {}

    @staticmethod
    def dtype_for(model: "Model") -> None:
        return None

    def restore(self, stored: Prediction) -> Prediction:
        return stored

    @cached_property
    def _key(self) -> str | None:
        name = self._options.api_key_env
        key = os.environ.get(name, "").strip() if name else None
        if key is not None and not (key and key.isascii() and key.isprintable()):
            raise InputError(f"api_key_env: the environment variable {name} is not set to a key")
        return key

    @cached_property
    def client(self) -> openai.OpenAI:
        """Left to itself, the package would send $OPENAI_API_KEY to whichever server it is given."""
        options = self._options
        key = self._key or "none"
        return openai.OpenAI(base_url=options.url, api_key=key, timeout=options.timeout, max_retries=options.retries)

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key and len(self._key) >= 8 else text

    def explained(self, error: openai.APIError) -> InputError:
        status = getattr(error, "status_code", None)
        if status == 401:  # whose message may quote a part of the key
            variable = self._options.api_key_env
            problem = f"refused the key in {variable}" if variable else "wants a key; name its variable in api_key_env"
        elif status:
            problem = f"answered {status} for the model '{self._options.name}': {error.message}"
        else:
            problem = f"cannot be reached, or does not answer in time: {error.__cause__ or error}"
        return InputError(f"{self._options.url} {' '.join(self._without_key(problem).split())[:400]}")

    def _turns(self, prompt: Prompt) -> list[Turn]:
        options = self._options
        listed = prompt.with_choices_listed() if prompt.choices else prompt
        return turns_of(listed, options.instruction.get(prompt.task), options.turns, options.system)

    def request(self, prompt: Prompt) -> Request:
        """A line for each turn, with null for each image."""
        turns = [
            [role, *(part if isinstance(part, str) else None for part in parts)] for role, parts in self._turns(prompt)
        ]
        text = "\n".join(json.dumps(turn, ensure_ascii=False) for turn in turns)
        return Request(prompt.query.id, text, prompt.images, token_limit(self._model, prompt.task, prompt.protocol, ()))

    def ask(self, turns: list[Turn], limit: int) -> Prediction:
        options = self._options
        messages = openai_messages(turns, options.max_pixels, options.detail)
        start = time.perf_counter()
        for _ in range(_MALFORMED_TRIES):
            limit_field = self._limit_field
            fields = {"temperature": 0, limit_field: limit, **(options.parameters or {})}
            body = {"model": options.name, "messages": messages}
            body |= {name: value for name, value in fields.items() if value is not None}
            try:
                # The package's typed call would take longer to walk through the messages than a server to answer.
                reply = self.client.post("/chat/completions", body=body, cast_to=str)
            except openai.APIError as error:
                if error.code in _FILTERED:
                    return Prediction("", refused=True)
                if error.param != limit_field or error.code != "unsupported_parameter":
                    raise self.explained(error) from None
                self._limit_field = "max_completion_tokens"  # which newer hosted models ask for
                continue
            if prediction := _read(reply):
                seconds = (time.perf_counter() - start) / options.concurrency
                return prediction._replace(text=self._without_key(prediction.text), seconds=seconds)
        raise InputError(f"{options.url} keeps sending replies that are not chat completions; check the address")

    def answer(self, prompts: Sequence[Prompt], requests: Sequence[Request]) -> Answered:
        return self.ask_all(list(map(self._turns, prompts)), [request.max_new_tokens for request in requests])

    def ask_all(self, conversations: Sequence[list[Turn]], limits: Sequence[int]) -> Answered:
        """Those that begin alike go one after another, for the server's prefix cache.

        The very first goes alone: it fills that cache, and a wrong key or model then costs one request.
        """
        waiting = sorted(range(len(conversations)), key=lambda index: _beginning(conversations[index]), reverse=True)
        running: dict[Future[Prediction], int] = {}
        finished: list[tuple[int, Prediction]] = []
        failure: BaseException | None = None
        stored = time.monotonic()
        pool = ThreadPoolExecutor(self._options.concurrency)
        try:
            while running or (waiting and not failure):
                at_once = self._options.concurrency if self._has_answered else 1
                while waiting and not failure and len(running) < at_once:
                    index = waiting.pop()
                    running[pool.submit(self.ask, conversations[index], limits[index])] = index
                for future in wait(running, _HELD_SECONDS, FIRST_COMPLETED).done:
                    index = running.pop(future)
                    if future.exception():  # what is under way is paid for, and is still awaited
                        failure = failure or future.exception()
                    else:
                        finished.append((index, future.result()))
                        self._has_answered = True
                if finished and time.monotonic() - stored >= _HELD_SECONDS:
                    yield finished
                    finished = []
                    stored = time.monotonic()
        except GeneratorExit:
            raise
        except BaseException as stop:  # the job is being stopped
            failure = stop
        finally:
            pool.shutdown(wait=False)
        if finished:
            yield finished
        if failure:
            raise failure


def _beginning(turns: list[Turn]) -> list[str]:
    return [part.key if isinstance(part, Picture) else part for turn in turns for part in turn.parts]


def _read(body: str) -> Prediction | None:
    """None if it is malformed."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        choice = json.loads(body)["choices"][0]
        ending = choice.get("finish_reason")
        if ending in _FILTERED or choice["message"].get("refusal"):
            return Prediction("", refused=True)
        text = (choice["message"].get("content") or "").encode(errors="replace").decode()
        return Prediction(text, truncated=ending == "length")
    return None


def check_access(model: "Model") -> None:
    """Only a refused key is an error here. A server that is down need not be asked at all if the answers are stored."""
    answerer = ServerAnswerer(model)
    try:
        answerer.client.with_options(max_retries=0, timeout=10).models.with_raw_response.list()
    except openai.APIError as error:
        if isinstance(error, openai.AuthenticationError):
            raise answerer.explained(error) from None
