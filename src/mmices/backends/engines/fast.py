"""The fast engine: each image encoded once, and each shared prefix computed once."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor
from tqdm import tqdm

from mmices.backends.engines.engine import Engine, Finished
from mmices.engine.decoder import Decoder
from mmices.engine.run import generate
from mmices.engine.sequence import Decoding, Tokens
from mmices.hardware import ahead, split_on_out_of_memory
from mmices.picture import Picture
from mmices.prompts.prompt import Request
from mmices.tensor_cache import TensorCache


class FastEngine(Engine):
    """Loads each half of the model only if there is work for it."""

    @cached_property
    def images(self) -> TensorCache:
        return TensorCache(self.image_folder)

    @cached_property
    def decoder(self) -> Decoder:
        return self.model.network.decoder(self.dtype, self.device)

    def encode_images(self, pictures: Sequence[Picture]) -> None:
        if missing := {picture.key: picture for picture in pictures if picture.key not in self.images}:
            self.images.fill(zip(missing, self._encode(list(missing.values())), strict=True))

    def _encode(self, pictures: list[Picture]) -> Iterator[Tensor]:
        encoder = self.model.network.image_encoder(self.dtype, self.device)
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
