"""Answering prompts from the store where it has them, and from the model where it does not."""

import hashlib
import sys
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from mmices.download.weights import weight_files
from mmices.files import digest
from mmices.hardware import best_device, device_name, dtype_name
from mmices.inference.engines import Engine, dtype_of, open_engine
from mmices.inference.store import Prediction, shelf
from mmices.models.families import Family, libraries
from mmices.models.text.prompter import Request
from mmices.prompts.prompt import Prompt
from mmices.results import IMAGE_CACHE, PREDICTIONS
from mmices.versions import code_version, library_versions


def image_cache(family: Family) -> Path:
    tiles = getattr(family.model, "tiles", None)
    return IMAGE_CACHE / digest(
        family.digest, dtype_of(family), tiles, libraries(family.model), code_version("model images")
    )


class Answerer:
    def __init__(self, family: Family) -> None:
        self.family, self.computed = family, 0
        model, dtype = family.model, dtype_name(dtype_of(family))
        # Everything that can change an answer and is not in a prompt's own text and images.
        options = model.model_dump(include={"beams", "context", "overflow", "tiles", "cross_attention_every"})
        self._folder = PREDICTIONS / digest(
            family.digest, family.engine, code_version(family.engine), libraries(model), dtype, options
        )
        self.facts: dict[str, Any] = {
            "engine": family.engine,
            "dtype": dtype,
            "device": device_name(best_device()),
            "weights": family.digest,
            "weight_bytes": sum(
                file.stat().st_size for found in family.weights.values() for file in weight_files(found.path)
            ),
            "libraries": library_versions("torch", "transformers", "open_clip_torch", "tokenizers", "pillow"),
        }

    @cached_property
    def _engine(self) -> Engine:
        print("Running on the {engine} engine in {dtype} on {device}".format_map(self.facts), file=sys.stderr)
        return open_engine(self.family, image_cache(self.family))

    def text(self, prompt: Prompt) -> str:
        return self.family.prompter.render(prompt)

    def _key(self, request: Request, best_first: bool) -> str:
        ends = best_first and self.family.model.overflow != "error"
        parts = [str(request.max_new_tokens), str(ends), "".join(image.key for image in request.images), request.text]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]

    def answer(
        self, prompts: Sequence[tuple[Prompt, bool]], images: tuple[str, str], advance: Callable[[int], object]
    ) -> list[Prediction]:
        """Each prompt comes with whether its best demonstration stands first. `images` spans their query images."""
        prompter = self.family.prompter
        requests = [prompter.request(prompt) for prompt, _ in prompts]
        keys = [self._key(request, best_first) for request, (_, best_first) in zip(requests, prompts, strict=True)]
        with shelf(self._folder, *images, self.facts) as stored:
            known = stored.find(set(keys))
            todo = list({key: index for index, key in enumerate(keys) if key not in known}.values())
            advance(len(prompts) - len(todo))
            asked = [requests[index] for index in todo]
            tokens, dropped = prompter.encode(asked), [0] * len(todo)
            for place, index in enumerate(todo):
                if not prompter.fits(tokens[place]):
                    asked[place], tokens[place], dropped[place] = prompter.fit(*prompts[index])
            batches = self._engine.generate(asked, tokens, prompter.decoding(experiment=True)) if todo else iter(())
            since = time.perf_counter()
            for batch in batches:
                rate = (time.perf_counter() - since) / sum(len(tokens[place]) for place, _ in batch)
                new = {
                    keys[todo[place]]: Prediction(
                        prompter.decode(generated), list(generated), dropped[place], rate * len(tokens[place])
                    )
                    for place, (generated, _) in batch
                }
                stored.add(new)
                known |= new
                self.computed += len(new)
                advance(len(new))
                since = time.perf_counter()
        return [known[key] for key in keys]
