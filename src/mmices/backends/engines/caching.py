"""What the fast and the general engine share: each image is encoded once."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import torch
from torch import Tensor
from tqdm import tqdm

from mmices.backends.engines.engine import Engine, Finished
from mmices.backends.engines.image_cache import ImageCache
from mmices.engine.run import Features
from mmices.engine.sequence import Decoding, Tokens
from mmices.hardware import split_on_out_of_memory
from mmices.models.networks.network import ImageEncoder
from mmices.picture import Picture
from mmices.prompts.prompt import Request
from mmices.threads import ahead

_IMAGES_IN_MEMORY = 256  # of those that the cache has no room for


class CachingEngine(Engine):
    expects_more_images = False  # than those of its first call

    @abstractmethod
    def image_encoder(self) -> ImageEncoder: ...

    @abstractmethod
    def run_on(self, prompts: Sequence[Tokens], features: Features, decoding: Decoding) -> Finished:
        """`generate`, given the features of the prompts' images."""

    @cached_property
    def images(self) -> ImageCache:
        return ImageCache(self.image_folder)

    @cached_property
    def _encoder(self) -> ImageEncoder:
        return self.image_encoder()

    def _uncached(self, pictures: Iterable[Picture]) -> dict[str, Picture]:
        return {picture.key: picture for picture in pictures if picture.key not in self.images}

    def encode_images(self, pictures: Sequence[Picture]) -> None:
        """Into the cache, as far as it has room."""
        if missing := self._uncached(pictures):
            self.images.fill(zip(missing, self._encode(list(missing.values())), strict=True))
        if not (self.images.is_full or self.expects_more_images):
            self.__dict__.pop("_encoder", None)  # its memory goes to the batches

    def _encode(self, pictures: list[Picture], quiet: bool = False) -> Iterator[Tensor]:
        encoder = self._encoder
        size = 64 if self.device.type == "cuda" else 2

        def prepare(start: int) -> list[object]:
            return [encoder.preprocess(picture.open()) for picture in pictures[start : start + size]]

        with tqdm(desc="Encoding images", total=len(pictures), unit="image", delay=1, disable=quiet) as bar:
            for pixels in ahead(prepare, range(0, len(pictures), size), depth=8):
                yield from split_on_out_of_memory(torch.inference_mode()(encoder.encode), pixels)
                bar.update(len(pixels))

    def features(self, requests: Sequence[Request]) -> Features:
        """Of their images: from the cache, or else encoded now and held in memory."""
        missing = self._uncached(picture for request in requests for picture in request.images)
        encoded = self._encode(list(missing.values()), quiet=True) if missing else ()
        held = dict(zip(missing, encoded, strict=True))
        return lambda key: held[key] if key in held else self.images[key]

    def _parts(self, requests: Sequence[Request]) -> Iterator[list[int]]:
        """All at once if the cache has their images. Otherwise by query image, since those share the most."""
        if not self.images.is_full:
            yield list(range(len(requests)))
            return
        order = sorted(range(len(requests)), key=lambda index: [one.key for one in requests[index].images[-1:]])
        part: list[int] = []
        uncached: dict[str, Picture] = {}
        for index in order:
            part.append(index)
            uncached |= self._uncached(requests[index].images)
            if len(uncached) >= _IMAGES_IN_MEMORY or index == order[-1]:
                yield part
                part = []
                uncached = {}

    def generate(self, requests: Sequence[Request], tokens: Sequence[Tokens], decoding: Decoding) -> Finished:
        if not self.images.has_all(chain.from_iterable(one.image_keys for one in tokens)):
            self.encode_images([picture for request in requests for picture in request.images])
        for part in self._parts(requests):
            features = self.features([requests[index] for index in part] if self.images.is_full else [])
            prompts = [tokens[index] for index in part]
            for batch in self.run_on(prompts, features, decoding):
                yield [(part[place], generation) for place, generation in batch]
