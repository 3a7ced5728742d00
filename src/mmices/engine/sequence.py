"""What goes into the engine and what comes out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmices.errors import InputError

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Tokens:
    """A tokenised prompt. A token's image is the one it attends to (Flamingo) or stands for (decoder-only)."""

    ids: Ints  # [length]
    images: Ints  # [length] into `image_keys`; -1 for none
    image_keys: tuple[str, ...]
    max_new_tokens: int
    next_image: int = -1  # of the generated tokens
    grid: Ints | None = None  # [axes, length] positions, where they are not simply 0, 1, 2, ...
    begun: Ints | None = None  # [images], for a part of a prompt: how many tokens of each came before it

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def positions(self) -> Ints:
        return np.arange(len(self))[None] if self.grid is None else self.grid

    def cut(self, start: int, stop: int | None = None) -> "Tokens":
        """A part of a whole prompt, with only the images that it and the generated tokens have."""
        images = self.images[start:stop]
        next_image = self.next_image if stop is None else -1
        kept = np.setdiff1d(np.append(images, next_image), [-1])
        renumbered = np.full(len(self.image_keys) + 1, -1)
        renumbered[kept] = np.arange(len(kept))
        return Tokens(
            self.ids[start:stop],
            renumbered[images],
            tuple(self.image_keys[image] for image in kept),
            self.max_new_tokens if stop is None else 1,
            int(renumbered[next_image]),
            self.positions[:, start:stop].copy(),
            np.bincount(self.images[:start] + 1, minlength=len(renumbered))[kept + 1],
        )


class Generation(NamedTuple):
    tokens: tuple[int, ...]  # with the end token, if one came
    log_probability: float


@dataclass(frozen=True)
class Decoding:
    beams: int
    stops: tuple[int, ...]
    banned: tuple[int, ...]


def not_a_number(dtype: object) -> InputError:
    return InputError(f"the model's output is not a number in {dtype}; check its weights, or set dtype: float32")
