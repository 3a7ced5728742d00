"""The general engine. It first proves on the model itself that sharing work leaves the answers as they are."""

import sys
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mmices.backends.engines.caching import CachingEngine
from mmices.backends.engines.engine import Finished
from mmices.backends.engines.transformers import TransformersEngine
from mmices.engine.lockstep import Lockstep
from mmices.engine.planner import common_prefix
from mmices.engine.run import Features
from mmices.engine.sequence import Decoding, Tokens
from mmices.errors import InputError
from mmices.models.networks.image_features import image_encoder
from mmices.models.networks.network import ImageEncoder
from mmices.models.networks.own_forward import OwnForward
from mmices.models.text.chat import ChatPrompter
from mmices.picture import Picture, identify
from mmices.prompts.prompt import IMAGE, Request

# What rounding explains, as the logits' mean error over their deviation: in one shape of batch, and between two.
_SAME_SHAPE = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1e-2}
_OTHER_SHAPE = {torch.float32: 1e-3, torch.float16: 2e-2, torch.bfloat16: 1e-1}
_TRIAL = f"{IMAGE}What is this? A square.\n{IMAGE}{IMAGE}And these two? They are"
_TRIAL_STEPS = 3


class GeneralEngine(CachingEngine, TransformersEngine):
    @property
    def _prompter(self) -> ChatPrompter:
        return cast(ChatPrompter, self.model.prompter)

    def image_encoder(self) -> ImageEncoder:
        return image_encoder(self.network.model, self._prompter, self.dtype, self.device)

    @cached_property
    def _forward(self) -> OwnForward | None:
        """None if the model has to run one prompt at a time."""
        assert self.network  # a fault in loading it is no matter of sharing
        with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
            try:
                return self._tried(_trial_requests(Path(folder)))
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # whatever an unknown model makes of inputs that it did not expect
                reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        print(f"{self.model.name} runs one prompt at a time, since {reason.splitlines()[0][:200]}.", file=sys.stderr)
        return None

    @cached_property
    def _lockstep(self) -> Lockstep:
        assert self._forward
        return Lockstep(self._forward, self._forward.budget())

    @property
    def shares(self) -> bool:
        return self._forward is not None

    def _tried(self, requests: list[Request]) -> OwnForward:
        """The two requests are equally long, and differ from their last image on."""
        tokens = self._prompter.encode(requests)
        inputs = [self.inputs([request]) for request in requests]
        if any(one["input_ids"][0].tolist() != own.ids.tolist() for one, own in zip(inputs, tokens, strict=True)):
            raise InputError("its processor lays out images in a way of its own")
        if not (tokens[0].images >= 0).any():
            raise InputError("its images are not tokens of the prompt")
        shared = common_prefix(*tokens)
        kept = torch.tensor([shared - 1, len(tokens[0]) - 1 - _TRIAL_STEPS, len(tokens[0]) - 1], device=self.device)
        wanted = torch.cat([self.network(**one, use_cache=False, logits_to_keep=kept).logits for one in inputs])
        if _error(wanted[0, 0], wanted[1, 0]) > _SAME_SHAPE[self.dtype]:
            raise InputError("its earlier tokens depend on later ones")

        forward = OwnForward(self.network, inputs[0])
        pictures = list({picture.key: picture for request in requests for picture in request.images}.values())
        features = dict(zip((picture.key for picture in pictures), self._encode(pictures, quiet=True), strict=True))
        forward.features = features.__getitem__
        _, state = forward.read(tokens[:1], 0, shared, None)
        stop = len(tokens[0]) - _TRIAL_STEPS
        after_prefix, state = forward.read(tokens, shared, stop, forward.rows_of(state, np.zeros(2, np.int64), True))
        for place in range(stop, len(tokens[0])):
            ids = np.array([[one.ids[place]] for one in tokens])
            after_steps = forward.step(ids, np.array([[one.positions[0, place]] for one in tokens]), state)[:, 0]
        if not _error(torch.stack([after_prefix, after_steps], 1), wanted[:, 1:]) <= _OTHER_SHAPE[self.dtype]:
            raise InputError("continuing from a copy of its cache changes its logits")
        return forward

    def encode_images(self, pictures: Sequence[Picture]) -> None:
        if self._uncached(pictures) and self.shares:
            super().encode_images(pictures)

    def generate(self, requests: Sequence[Request], tokens: Sequence[Tokens], decoding: Decoding) -> Finished:
        # The cache holds an image's features as they are among others.
        is_apart = [
            not self.shares or (len(request.images) == 1 and self._prompter.layouts.tiles_only_alone)
            for request in requests
        ]
        for apart, engine in ((False, CachingEngine), (True, TransformersEngine)):
            part = [index for index, flag in enumerate(is_apart) if flag == apart]
            asked = [requests[index] for index in part]
            for batch in engine.generate(self, asked, [tokens[index] for index in part], decoding) if part else ():
                yield [(part[place], generation) for place, generation in batch]

    def run_on(self, prompts: Sequence[Tokens], features: Features, decoding: Decoding) -> Finished:
        assert self._forward
        self._forward.features = features
        return self._lockstep.generate(prompts, decoding)


def _error(found: Tensor, wanted: Tensor) -> float:
    return float((found.float() - wanted.float()).abs().mean() / wanted.float().std())


def _trial_requests(folder: Path) -> list[Request]:
    rng = np.random.default_rng(0)
    pictures = []
    for number, size in enumerate([(96, 64), (64, 112), (80, 80), (80, 80)]):
        Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8)).resize(size).save(folder / f"{number}.png")
        pictures.append(identify(str(folder / f"{number}.png")))
    return [Request("", _TRIAL, (*pictures[:2], last), 1) for last in pictures[2:]]
