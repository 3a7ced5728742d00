"""Answering prompts from the store where it has them, and from the model where it does not."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from mmices.backends.backend import Prediction, backend_for
from mmices.models.model import Model
from mmices.prompts.prompt import Prompt, Request
from mmices.source import edited
from mmices.store.arithmetic import arithmetic_code
from mmices.store.chunks import ALL_IMAGES, ImageRange
from mmices.store.folders import Folders
from mmices.store.identity import Identity
from mmices.store.predictions import find, request_key, writing


class Answering:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.backend = backend_for(model.options, model.engine)
        self._code = arithmetic_code(model.family, self.backend)  # before any of it is imported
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
        keys = [self._key(prompt, self.answerer.request(prompt)) for prompt in prompts]
        found = self._find(self.folders.served if folders is None else folders, ALL_IMAGES, keys)
        return [found.get(key) for key in keys]

    def _find(self, folders: Iterable[Path], images: ImageRange, keys: Sequence[str]) -> dict[str, Prediction]:
        # Chunks in format 1 have no checksum, but each answer is there twice: as tokens and as text.
        found = find(folders, images, set(keys))
        return {key: prediction for key, prediction in found.items() if self.answerer.is_sound(prediction)}

    def answer(
        self, prompts: Sequence[Prompt], images: ImageRange, advance: Callable[[int], object]
    ) -> list[Prediction]:
        """`images` spans the prompts' query images. `advance` is told how many more are done."""
        requests = [self.answerer.request(prompt) for prompt in prompts]
        if not self.backend.stored:
            answered = dict(entry for batch in self.answerer.answer(prompts, requests) for entry in batch)
            self.computed += len(prompts)
            advance(len(prompts))
            return [answered[index] for index in range(len(prompts))]

        keys = list(map(self._key, prompts, requests))
        known = self._find(self.folders.served, images, keys)
        todo = list({key: index for index, key in enumerate(keys) if key not in known}.values())
        advance(len(prompts) - len(todo))
        if todo:
            batches = self.answerer.answer([prompts[index] for index in todo], [requests[index] for index in todo])
            with writing(self.identity.folder, images, self.facts | {"identity": asdict(self.identity)}) as writer:
                for batch in batches:
                    if not self.computed:
                        self.require_untouched_code()
                    new = {keys[todo[place]]: prediction for place, prediction in batch}
                    writer.add(new)
                    known |= new
                    self.computed += len(new)
                    advance(len(new))
        return [known[key] for key in keys]

    def require_untouched_code(self) -> None:
        """Modules are imported as they are needed, so only once the model has run is it known which code ran."""
        if self._code.touched:
            raise edited(self._code.touched)
