"""The fast engine: each image encoded once, and each shared prefix computed once."""

from collections.abc import Sequence
from functools import cached_property

from mmices.backends.engines.caching import CachingEngine
from mmices.backends.engines.engine import Finished
from mmices.engine.decoder import Decoder
from mmices.engine.run import Features, generate
from mmices.engine.sequence import Decoding, Tokens
from mmices.engine.trunk import Trunk
from mmices.models.networks.network import ImageEncoder


class FastEngine(CachingEngine):
    """Loads each half of the model only if there is work for it."""

    def image_encoder(self) -> ImageEncoder:
        return self.model.network.image_encoder(self.dtype, self.device)

    @cached_property
    def decoder(self) -> Decoder:
        return self.model.network.decoder(self.dtype, self.device)

    @cached_property
    def _trunk(self) -> Trunk:
        return Trunk(self.decoder.geometry)

    def run_on(self, prompts: Sequence[Tokens], features: Features, decoding: Decoding) -> Finished:
        return generate(self.decoder, prompts, features, decoding, trunk=self._trunk)
