"""The engines behind one interface."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor
from tqdm import tqdm

from mmices.config.models import OpenFlamingo
from mmices.engine.decoder import Decoder
from mmices.engine.run import generate
from mmices.engine.sequence import Decoding, Generation, Tokens
from mmices.hardware import ahead, best_device, choose_dtype, split_on_out_of_memory
from mmices.images import Picture
from mmices.models.families import Family
from mmices.models.text.prompter import Request
from mmices.tensor_cache import TensorCache

Finished = Iterator[list[tuple[int, Generation]]]


class Engine(Protocol):
    def generate(self, requests: Sequence[Request], tokens: Sequence[Tokens], decoding: Decoding) -> Finished:
        """As prompts finish, in any order: their positions and generations."""


def dtype_of(family: Family) -> torch.dtype:
    return choose_dtype(family.model.dtype, best_device())


class FastEngine:
    """Loads each half of the model only if there is work for it. `images` is the folder of its image cache."""

    def __init__(self, family: Family, images: Path) -> None:
        self.family, self.images = family, TensorCache(images)
        self.device, self.dtype = best_device(), dtype_of(family)

    @cached_property
    def decoder(self) -> Decoder:
        return self.family.network.decoder(self.dtype, self.device)

    def encode_images(self, pictures: Sequence[Picture]) -> None:
        if missing := list({picture.key: picture for picture in pictures if picture.key not in self.images}.values()):
            self.images.fill(zip((picture.key for picture in missing), self._encode(missing), strict=True))

    def _encode(self, pictures: list[Picture]) -> Iterator[Tensor]:
        encoder = self.family.network.image_encoder(self.dtype, self.device)
        size = 64 if self.device.type == "cuda" else 2

        def prepare(start: int) -> list[object]:
            return [encoder.preprocess(picture.open()) for picture in pictures[start : start + size]]

        with tqdm(desc="Encoding images", total=len(pictures), unit="image") as bar:
            for pixels in ahead(prepare, range(0, len(pictures), size), depth=8):
                yield from split_on_out_of_memory(torch.inference_mode()(encoder.encode), pixels)
                bar.update(len(pixels))

    def generate(self, requests: Sequence[Request], tokens: Sequence[Tokens], decoding: Decoding) -> Finished:
        self.encode_images([picture for request in requests for picture in request.images])
        return generate(self.decoder, tokens, self.images.__getitem__, decoding)


def reference_engine(family: Family) -> Engine:
    if isinstance(family.model, OpenFlamingo):
        from mmices.inference.reference.bridge import OriginalEngine

        return OriginalEngine(family, dtype_of(family))
    from mmices.inference.reference.plain import TransformersEngine

    return TransformersEngine(family, dtype_of(family))


def open_engine(family: Family, images: Path) -> Engine:
    family.announce_fallback()
    return FastEngine(family, images) if family.engine == "fast" else reference_engine(family)
