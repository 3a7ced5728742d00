"""Running prompts through a decoder, batch by batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from mmices.engine.attention import LONGEST_KEPT_MASK, Cache
from mmices.engine.beam import beam_search
from mmices.engine.decoder import Decoder, Step
from mmices.engine.kernels import can_join
from mmices.engine.planner import Tree, batches
from mmices.engine.ranking import rank
from mmices.engine.sequence import Decoding, Generation, Ints, Tokens
from mmices.engine.trunk import Group, Trunk, groups
from mmices.grouping import in_order
from mmices.hardware import free_memory, joined_for, split_on_out_of_memory
from mmices.threads import ahead

Features = Callable[[str], Tensor]  # an image's key to its features
Result = TypeVar("Result")


class Batch:
    """Prompts that run together. Making one does the host's share of the work; `prefill` starts the device's."""

    def __init__(
        self, decoder: Decoder, prompts: Sequence[Tokens], features: Features, beams: int, trunk: Sequence[Tensor] = ()
    ) -> None:
        self.decoder = decoder
        self._trunk = trunk
        self.prompts = prompts
        self.tree = Tree(prompts, beams)
        parts = [features(key) for key in self.tree.image_keys]
        self._starts = np.cumsum([0, *(part.shape[0] for part in parts)])[:-1]
        self._features = joined_for(decoder.geometry.device, parts) if parts else None

    def prefill(self) -> tuple[Tensor, Tensor]:
        """The last layer's hidden states and queries at each prompt's last token."""
        tree = self.tree
        tensor = self.decoder.geometry.tensor
        self.cache = Cache(self.decoder.geometry, tree, self._trunk)
        self._images = tree.next_images
        self._positions = tree.next_positions
        self._memory: dict[int, object] = {}
        remembered = int(tree.next_images.max()) + 1
        step = Step(
            tensor(tree.ids),
            tensor(tree.positions),
            tree.images,
            tree.offsets,
            None if self._features is None else self._features.to(self.decoder.geometry.device, non_blocking=True),
            self._starts,
            remembered,
            self._memory,
        )
        return self.decoder.forward(
            step, self.cache, self.cache.prefill(), tensor(tree.nodes[tree.rows, tree.last_columns])
        )

    def advance(self, parents: Ints, tokens: Ints) -> Tensor:
        """The logits [beams, vocabulary] after adding one token to each of `parents`."""
        return self.decoder.head(self.extend(parents, tokens))

    def extend(self, parents: Ints, tokens: Ints) -> Tensor:
        """The same, as hidden states [beams, width]."""
        tensor = self.decoder.geometry.tensor
        self.cache.branch(parents)
        self._images = self._images[parents]
        positions = self._positions[parents]
        self._positions = positions + 1
        grid = tensor(positions).expand(len(self.tree.positions), -1)
        step = Step(tensor(tokens), grid, self._images, np.zeros_like(tokens), None, self._starts, 0, self._memory)
        return self.decoder.forward(step, self.cache, self.cache.tips())[0]

    def release(self) -> None:
        self.__dict__.pop("cache", None)
        self._memory = {}


def token_budget(decoder: Decoder, longest: int) -> int:
    """Cache slots per batch: what fits in free memory, and no more than pays."""
    geometry = decoder.geometry
    cached = 2 * geometry.layers * geometry.key_heads * geometry.head_width
    masks = min(longest, LONGEST_KEPT_MASK) * (
        geometry.heads if geometry.slopes is not None else geometry.heads // geometry.key_heads
    )
    per_slot = (cached + masks + 24 * geometry.heads * geometry.head_width) * geometry.dtype.itemsize
    return min(int(0.6 * free_memory(geometry.device)) // per_slot, _most_slots(decoder))


def _most_slots(decoder: Decoder) -> int:
    if decoder.geometry.device.type != "cpu":
        return 1 << 16
    # On a processor a batch must also end within a minute or so, since a killed job loses it.
    return min(1 << 14, int(5e12) // decoder.parameters)


def run_batches(
    decoder: Decoder,
    prompts: Sequence[Tokens],
    features: Features,
    beams: int,
    work: Callable[[Batch], list[Result]],
    budget: int | None = None,
    trunk: Sequence[Tensor] = (),
) -> Iterator[list[tuple[int, Result]]]:
    """Per batch, each prompt's position and result. The next batch is laid out while this one runs."""

    def prepare(indices: list[int]) -> tuple[list[int], Batch]:
        return indices, Batch(decoder, [prompts[index] for index in indices], features, beams, trunk)

    def attempt(indices: list[int]) -> list[Result]:
        part = whole if len(indices) == len(whole.prompts) else prepare(indices)[1]
        try:
            with torch.inference_mode():
                return work(part)
        finally:
            part.release()

    planned = batches(prompts, beams, budget or token_budget(decoder, max(map(len, prompts), default=1)))
    for indices, whole in ahead(prepare, planned, depth=1):  # noqa: B007 - `attempt` reads it
        yield list(zip(indices, split_on_out_of_memory(attempt, indices), strict=True))


@torch.inference_mode()
def _grow(trunk: Trunk, decoder: Decoder, prompt: Tokens, length: int, features: Features) -> None:
    """Compute what it lacks of the prompt's first tokens, a piece at a time."""
    piece = 1024 if decoder.geometry.device.type == "cpu" else 4096
    for start in range(trunk.known(prompt), length, piece):
        stop = min(start + piece, length)
        batch = Batch(decoder, [prompt.cut(start, stop)], features, 1, trunk.up_to(start))
        batch.prefill()
        trunk.write(prompt, start, stop, batch.cache.layers)


def generate(
    decoder: Decoder,
    prompts: Sequence[Tokens],
    features: Features,
    decoding: Decoding,
    budget: int | None = None,
    trunk: Trunk | None = None,
) -> Iterator[list[tuple[int, Generation]]]:
    """Either all prompts have branches, or none. `trunk` is that of the call before."""

    def search(batch: Batch) -> list[Generation]:
        if trees := [prompt.branches for prompt in batch.prompts if prompt.branches]:
            return rank(batch.prefill()[0], batch.extend, decoder.head, trees)
        limits = np.array([prompt.max_new_tokens for prompt in batch.prompts])
        return beam_search(decoder.head(batch.prefill()[0]), batch.advance, limits, decoding)

    geometry = decoder.geometry
    trunk = trunk or Trunk(geometry)
    # A trunk is seen whole and without a bias.
    is_windowed = geometry.window and any(len(one) + one.max_new_tokens > geometry.window for one in prompts)
    planned = [] if is_windowed or geometry.slopes is not None else groups(prompts, budget or _most_slots(decoder))
    longest = max((group.trunk for group in planned), default=0)
    if longest and can_join(geometry.head_width, geometry.dtype, geometry.device):
        trunk.reserve(longest)
    else:
        trunk.clear()
        planned = [Group(0, list(range(len(prompts))))]
    for length, indices in planned:
        rests = [prompts[index].cut(length) if length else prompts[index] for index in indices]
        if length:
            _grow(trunk, decoder, prompts[indices[0]], length, features)
        for batch in run_batches(decoder, rests, features, decoding.beams, search, budget, trunk.up_to(length)):
            yield [(indices[place], generation) for place, generation in batch]


def last_states(decoder: Decoder, prompts: Sequence[Tokens], features: Features) -> list[tuple[Tensor, Tensor]]:
    """At each prompt's last token in the last layer: the hidden state [width] and the attention weights [length]."""

    def observe(batch: Batch) -> list[tuple[Tensor, Tensor]]:
        hidden, queries = batch.prefill()
        hidden = hidden.float().cpu()
        weights = batch.cache.tips().weights(queries, batch.cache.layers[-1][0]).cpu()
        return [(hidden[index], weights[index, batch.tree.columns[index]]) for index in range(len(hidden))]

    return in_order(run_batches(decoder, prompts, features, 1, observe))
