"""Prompts through a model's own forward pass and cache, in batches, with each long shared prefix run once.

Nothing is padded, since padding disturbs sliding windows and recurrent layers. A batch holds prompts of nearly one
length. It runs to the end of its shortest, and then token by token: the longer ones still read while the others answer.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from mmices.engine.beam import beam_search
from mmices.engine.planner import common_prefix
from mmices.engine.sequence import Decoding, Generation, Ints, Tokens, not_a_number, ranked
from mmices.engine.trunk import groups
from mmices.hardware import split_on_out_of_memory

SPREAD = 8  # tokens, by which the prompts of a batch may differ
WORTH_SHARING = 1024  # twice the tokens that a shared prefix must save

State = Any  # the model's own cache


class Forward(Protocol):
    def read(self, prompts: Sequence[Tokens], start: int, stop: int, state: State) -> tuple[Tensor, State]:
        """Runs those tokens of each prompt. Returns the last one's logits [prompts, vocabulary]."""

    def step(self, ids: Ints, positions: Ints, state: State) -> Tensor:
        """Adds text: two of [rows, tokens] to logits [rows, tokens, vocabulary]."""

    def rows_of(self, state: State, rows: Ints, copy: bool) -> State: ...


class Lockstep:
    """Keeps the prefixes that it has run, for the next call."""

    def __init__(self, forward: Forward, budget: int) -> None:
        """`budget` is the most tokens that a batch's cache may hold."""
        self._forward = forward
        self._budget = budget
        self._prefixes: list[tuple[Tokens, State]] = []  # each continues the one before

    def generate(
        self, prompts: Sequence[Tokens], decoding: Decoding, worth_sharing: int = WORTH_SHARING
    ) -> Iterator[list[tuple[int, Generation]]]:
        for shared, indices in groups(prompts, worth_sharing):
            start = _before_image(prompts[indices[0]], shared)
            state = self.prefix(prompts[indices[0]], start)

            def attempt(part: list[int], start: int = start, state: State = state) -> list[Generation]:
                return self.answer([prompts[index] for index in part], start, state, decoding)

            for batch in self._batches(prompts, indices, decoding.beams):
                yield list(zip(batch, split_on_out_of_memory(attempt, batch), strict=True))

    @torch.inference_mode()
    def prefix(self, prompt: Tokens, length: int) -> State:
        """The cache after the prompt's first tokens."""
        if not length:
            return None
        while self._prefixes and min(length, common_prefix(self._prefixes[-1][0], prompt)) < len(self._prefixes[-1][0]):
            self._prefixes.pop()
        known, state = (len(self._prefixes[-1][0]), self._prefixes[-1][1]) if self._prefixes else (0, None)
        if known < length:
            _, state = self._forward.read([prompt], known, length, self._copies(state, 1))
            self._prefixes.append((prompt.cut(0, length), state))
        return state

    def _copies(self, state: State, count: int) -> State:
        return None if state is None else self._forward.rows_of(state, np.zeros(count, np.int64), copy=True)

    def _batches(self, prompts: Sequence[Tokens], indices: list[int], beams: int) -> Iterator[list[int]]:
        batch: list[int] = []
        for index in sorted(indices, key=lambda index: len(prompts[index])):
            prompt = prompts[index]
            if batch:
                together = len(prompts[batch[0]])
                is_alike = len(prompt) - together <= SPREAD and (prompt.images[together:] < 0).all()
                has_room = beams * (len(batch) + 1) * (len(prompt) + prompt.max_new_tokens) <= self._budget
                if prompt.branches or not (is_alike and has_room):
                    yield batch
                    batch = []
            batch.append(index)
        yield batch

    @torch.inference_mode()
    def answer(self, prompts: list[Tokens], start: int, prefix: State, decoding: Decoding) -> list[Generation]:
        together = min(map(len, prompts))
        logits, state = self._forward.read(prompts, start, together, self._copies(prefix, len(prompts)))
        if prompts[0].branches:
            return [self._rank(prompts[0], logits[0], state)]

        unread = np.array([len(prompt) - together for prompt in prompts])
        # The search is made to choose a harmless token, at no cost, wherever a prompt has one of its own to read.
        harmless = next(token for token in range(logits.shape[1]) if token not in decoding.stops + decoding.banned)
        next_positions = np.array([prompt.positions[:, :together].max() + 1 for prompt in prompts])
        owners = np.arange(len(prompts))
        steps = 0

        def forced(logits: Tensor) -> Tensor:
            reading = np.flatnonzero(unread[owners] > steps).tolist()
            logits[reading] = -torch.inf
            logits[reading, harmless] = 0
            return logits

        def advance(parents: Ints, tokens: Ints) -> Tensor:
            nonlocal owners, state, steps
            if not np.array_equal(parents, np.arange(len(owners))):
                state = self._forward.rows_of(state, parents, copy=False)
            owners = owners[parents]
            ids = [
                prompts[owner].ids[together + steps] if unread[owner] > steps else token
                for owner, token in zip(owners, tokens, strict=True)
            ]
            logits = self._forward.step(np.array(ids)[:, None], next_positions[owners, None] + steps, state)
            steps += 1
            return forced(logits[:, 0])

        limits = unread + [prompt.max_new_tokens for prompt in prompts]
        found = beam_search(forced(logits), advance, limits, decoding)
        return [one._replace(tokens=one.tokens[count:]) for one, count in zip(found, unread, strict=True)]

    def _rank(self, prompt: Tokens, logits: Tensor, state: State) -> Generation:
        """Each choice continues a copy of the cache. Padding at the end is harmless, as nothing looks ahead."""
        assert prompt.branches
        choices = prompt.branches.choices
        first = logits.log_softmax(-1, dtype=torch.float32)
        totals = first[[tokens[0] for tokens in choices]].tolist()
        longer = [number for number, tokens in enumerate(choices) if len(tokens) > 1]
        size = max(1, min(128, self._budget // len(prompt)))
        for offset in range(0, len(longer), size):
            numbers = longer[offset : offset + size]
            width = max(len(choices[number]) for number in numbers)
            ids = np.array([np.pad(choices[number], (0, width - len(choices[number])), "edge") for number in numbers])
            positions = np.broadcast_to(prompt.positions.max() + 1 + np.arange(width - 1), ids[:, 1:].shape)
            found = self._forward.step(ids[:, :-1], positions, self._copies(state, len(numbers)))
            targets = torch.from_numpy(ids[:, 1:, None]).to(found.device)
            gains = found.log_softmax(-1, dtype=torch.float32).gather(2, targets)[..., 0].tolist()
            for number, own in zip(numbers, gains, strict=True):
                totals[number] += sum(own[: len(choices[number]) - 1])
        if np.isnan(totals).any():
            raise not_a_number(logits.dtype)
        return ranked(choices, totals)


def _before_image(prompt: Tokens, length: int) -> int:
    """An image's tokens may all see each other, so no prefix ends among them."""
    image = prompt.images[length]
    return int(np.argmax(prompt.images == image)) if length and image >= 0 else length
