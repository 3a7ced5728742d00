"""What goes into the engine and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmices.engine.branches import Branches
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
    branches: Branches | None = None  # its choices, which are scored in place of generating

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def positions(self) -> Ints:
        return np.arange(len(self))[None] if self.grid is None else self.grid

    def slots(self, beams: int) -> int:
        """The tokens that may be added to it, over all beams or branches."""
        return self.branches.size if self.branches else beams * (self.max_new_tokens - 1)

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
            self.branches if stop is None else None,
        )


class Generation(NamedTuple):
    tokens: tuple[int, ...]  # with the end token, if one came
    log_probability: float
    of_choices: tuple[float, ...] = ()  # where they were ranked, each one's; `tokens` are then the likeliest's


def ranked(choices: Sequence[tuple[int, ...]], log_probabilities: Sequence[float]) -> Generation:
    best = int(np.argmax(log_probabilities))
    return Generation(choices[best], log_probabilities[best], tuple(log_probabilities))


@dataclass(frozen=True)
class Decoding:
    beams: int
    stops: tuple[int, ...]
    banned: tuple[int, ...]


def not_a_number(dtype: object) -> InputError:
    return InputError(f"the model's output is not a number in {dtype}; check its weights, or set dtype: float32")
