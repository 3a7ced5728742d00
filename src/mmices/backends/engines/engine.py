"""What the engines share: from prompts to tokens, and from generated tokens to predictions."""

import math
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmices.backends.backend import Answered, Prediction
from mmices.download.weights import weight_files
from mmices.engine.sequence import Decoding, Generation, Tokens
from mmices.grouping import positions_of
from mmices.hardware import best_device, choose_dtype, device_name, dtype_name
from mmices.prompts.prompt import Prompt, Request
from mmices.source import library_versions

if TYPE_CHECKING:
    from mmices.models.model import Model

Finished = Iterator[list[tuple[int, Generation]]]


class Engine(ABC):
    """An Answerer on local weights."""

    def __init__(self, model: "Model", images: Path) -> None:
        self.model = model
        self.image_folder = images
        self.device = best_device()
        self.dtype = choose_dtype(model.options.dtype, self.device)
        self._announced = False

    @staticmethod
    def dtype_for(model: "Model") -> str:
        return dtype_name(choose_dtype(model.options.dtype, best_device()))

    @abstractmethod
    def generate(self, requests: Sequence[Request], tokens: Sequence[Tokens], decoding: Decoding) -> Finished:
        """As prompts finish, in any order: their positions and generations."""

    @cached_property
    def facts(self) -> dict[str, Any]:
        files = [file for weights in self.model.weights.values() for file in weight_files(weights.path)]
        return {
            "dtype": dtype_name(self.dtype),
            "device": device_name(self.device),
            "weights": self.model.weights_digest,
            "weight_bytes": sum(file.stat().st_size for file in files),
            "libraries": library_versions("torch", "transformers", "open_clip_torch", "tokenizers", "pillow"),
        }

    def request(self, prompt: Prompt) -> Request:
        return self.model.request(prompt)

    def restore(self, stored: Prediction) -> Prediction | None:
        """Chunks in format 1 have no checksum, but each answer is there twice: as tokens and as text."""
        prompter = self.model.prompter
        if stored.choice_lengths:
            return stored
        if min(stored.tokens, default=-1) < 0 or prompter.decode(stored.tokens) != stored.text:
            return None
        if stored.truncated is None:
            return stored._replace(truncated=stored.tokens[-1] not in prompter.decoding(experiment=True).stops)
        return stored

    def answer(self, prompts: Sequence[Prompt], requests: Sequence[Request]) -> Answered:
        prompter = self.model.prompter
        requests = list(requests)
        tokens = prompter.encode(requests)
        dropped = [0] * len(requests)
        for index, prompt in enumerate(prompts):
            if not prompter.fits(tokens[index]):
                requests[index], tokens[index], dropped[index] = prompter.fit(prompt)
        return self._answer(prompts, requests, tokens, dropped)

    def _answer(
        self, prompts: Sequence[Prompt], requests: list[Request], tokens: list[Tokens], dropped: list[int]
    ) -> Answered:
        self._announce()
        since = time.perf_counter()
        for decoding, finished in self.generate_all(requests, tokens):
            per_token = (time.perf_counter() - since) / sum(len(tokens[index]) for index, _ in finished)
            predictions = []
            for index, generation in finished:
                prediction = self._prediction(prompts[index], tokens[index], generation, decoding)
                seconds = per_token * len(tokens[index])
                predictions.append((index, prediction._replace(dropped=dropped[index], seconds=seconds)))
            yield predictions
            since = time.perf_counter()

    def generate_all(
        self, requests: Sequence[Request], tokens: Sequence[Tokens], beams: int | None = None
    ) -> Iterator[tuple[Decoding, list[tuple[int, Generation]]]]:
        """`generate`, for an experiment's requests, which may differ in how they end or in being ranked."""
        kinds = positions_of((request.further_stops, bool(request.continuations)) for request in requests)
        for (stops, _), group in kinds.items():
            decoding = self.model.prompter.decoding(experiment=True, further_stops=stops)
            decoding = replace(decoding, beams=beams or decoding.beams)
            for batch in self.generate([requests[one] for one in group], [tokens[one] for one in group], decoding):
                yield decoding, [(group[place], generation) for place, generation in batch]

    def _prediction(self, prompt: Prompt, tokens: Tokens, generation: Generation, decoding: Decoding) -> Prediction:
        if tokens.branches:
            scores = generation.of_choices
            lengths = list(map(len, tokens.branches.choices))
            return Prediction(
                prompt.choices[scores.index(max(scores))], log_probabilities=scores, choice_lengths=lengths
            )
        reported = [] if math.isnan(generation.log_probability) else [generation.log_probability]
        text = self.model.prompter.decode(generation.tokens)
        truncated = generation.tokens[-1] not in decoding.stops
        return Prediction(text, list(generation.tokens), log_probabilities=reported, truncated=truncated)

    def _announce(self) -> None:
        if not self._announced:
            self.model.announce_fallback()
            where = f"in {self.facts['dtype']} on {self.facts['device']}"
            print(f"Running on the {self.model.engine} engine {where}", file=sys.stderr)
        self._announced = True
