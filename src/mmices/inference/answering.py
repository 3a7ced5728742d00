"""Answering prompts from the store where it has them, and from the model where it does not."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mmices.backends.backend import Prediction, backend_for
from mmices.models.model import Model
from mmices.prompts.prompt import Prompt, Request
from mmices.source import edited
from mmices.store.arithmetic import arithmetic_code
from mmices.store.chunks import ALL_IMAGES, ImageRange
from mmices.store.folders import Folders
from mmices.store.identity import Identity
from mmices.store.precision import with_pinned_precision
from mmices.store.predictions import find, limits_in, request_key, writing
from mmices.threads import ahead


class Block(NamedTuple):
    """Prompts that are planned together and held in memory."""

    prompts: Sequence[Prompt]
    images: ImageRange = ALL_IMAGES  # spans their query images
    label: Any = None  # for the caller to know it by


class _Work(NamedTuple):
    block: Block
    keys: list[str]  # one per prompt
    known: dict[str, Prediction]
    missing: list[str]  # the keys that `batches` answers, by position
    batches: Iterable[list[tuple[int, Prediction]]]
    limits: list[int]


class Answering:
    def __init__(self, model: Model) -> None:
        self.backend = backend_for(model.options, model.engine)
        self._code = arithmetic_code(model.family, self.backend)  # before any of it is imported
        model = with_pinned_precision(model)
        self.model = model
        self.identity = Identity.of(model, self.backend.dtype(model))
        self.answerer = self.backend.open(model, self.identity.image_folder)
        self.facts: dict[str, Any] = {"engine": model.engine, **self.answerer.facts}
        self.computed = 0

    @cached_property
    def folders(self) -> Folders:
        return Folders(self.identity)

    def _key(self, prompt: Prompt, request: Request) -> str:
        may_drop = getattr(self.model.options, "overflow", "error") != "error"
        return request_key(request, may_drop and prompt.best_first)

    def stored(self, prompts: Sequence[Prompt], folders: Iterable[Path] | None = None) -> list[Prediction | None]:
        """What the folders have, by default those that may be served."""
        requests = [self.answerer.request(prompt) for prompt in prompts]
        keys = list(map(self._key, prompts, requests))
        found = self._known(list(self.folders.served if folders is None else folders), ALL_IMAGES, keys, requests)
        return [found.get(key) for key in keys]

    def _find(self, folders: list[Path], images: ImageRange, keys: Iterable[str]) -> dict[str, Prediction]:
        restored = {key: self.answerer.restore(stored) for key, stored in find(folders, images, set(keys)).items()}
        return {key: prediction for key, prediction in restored.items() if prediction}

    def _known(
        self, folders: list[Path], images: ImageRange, keys: Sequence[str], requests: Sequence[Request]
    ) -> dict[str, Prediction]:
        """A greedy generation that ended by itself is the same under any limit that leaves room for it."""
        known = self._find(folders, images, keys)
        options = self.model.options
        if getattr(options, "beams", None) != 1 or options.overflow != "error":
            return known
        missing = {
            key: one for key, one in zip(keys, requests, strict=True) if key not in known and not one.continuations
        }
        limits = limits_in(folders, images) if missing else set()
        stands_for = {
            request_key(request._replace(max_new_tokens=limit), False): (key, limit)
            for key, request in missing.items()
            for limit in limits - {request.max_new_tokens}
        }
        for other, prediction in sorted(self._find(folders, images, stands_for).items()) if stands_for else ():
            key, limit = stands_for[other]
            length = len(prediction.tokens) or limit  # a server does not give its tokens
            if not prediction.truncated and length <= missing[key].max_new_tokens:
                known[key] = prediction
        return known

    def answer(
        self, blocks: Iterable[Callable[[], Block]], advance: Callable[[int], object] = lambda count: None
    ) -> Iterator[tuple[Block, list[Prediction]]]:
        """Each block is made, looked up and tokenised while the model answers the one before.

        `advance` is told how many more prompts are done.
        """
        for work in ahead(lambda make: self._prepare(make()), blocks, depth=1):
            advance(len(work.keys) - len(work.missing))
            self._compute(work, advance)
            yield work.block, [work.known[key] for key in work.keys]

    def _prepare(self, block: Block) -> _Work:
        requests = [self.answerer.request(prompt) for prompt in block.prompts]
        if self.backend.stored:
            keys = list(map(self._key, block.prompts, requests))
            known = self._known(self.folders.served, block.images, keys, requests)
        else:
            keys = list(map(str, range(len(requests))))
            known = {}
        missing = {key: index for index, key in enumerate(keys) if key not in known}
        prompts = [block.prompts[index] for index in missing.values()]
        batches = self.answerer.answer(prompts, [requests[index] for index in missing.values()]) if missing else ()
        limits = sorted({request.max_new_tokens for request in requests})
        return _Work(block, keys, known, list(missing), batches, limits)

    def _compute(self, work: _Work, advance: Callable[[int], object]) -> None:
        facts = self.facts | {"identity": asdict(self.identity), "limits": work.limits}
        with writing(self.identity.folder, work.block.images, facts) as writer:
            for batch in work.batches:
                if not self.computed:
                    self.require_untouched_code()
                new = {work.missing[place]: prediction for place, prediction in batch}
                if self.backend.stored:
                    writer.add(new)
                if self.backend.is_paid:
                    writer.flush()
                work.known.update(new)
                self.computed += len(new)
                advance(len(new))

    def require_untouched_code(self) -> None:
        """Modules are imported as they are needed, so only once the model has run is it known which code ran."""
        if self._code.touched:
            raise edited(self._code.touched)
