"""What the fast engine needs of a family's tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from PIL import Image
from torch import Tensor

from mmices.engine.decoder import Decoder


@dataclass(frozen=True)
class ImageEncoder:
    preprocess: Callable[[Image.Image], Any]  # runs on threads, ahead of the device
    encode: Callable[[list[Any]], list[Tensor]]  # per image, [features, width]


class Network(Protocol):
    """The two halves load apart, since jobs need one or the other."""

    def check(self) -> None:
        """Refuse missing, extra or misshapen tensors, without reading their values."""

    def image_encoder(self, dtype: torch.dtype, device: torch.device) -> ImageEncoder: ...

    def decoder(self, dtype: torch.dtype, device: torch.device) -> Decoder: ...
