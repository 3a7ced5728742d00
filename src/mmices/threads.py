"""Preparing work on other threads while a model computes."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Ready = TypeVar("Ready")


def ahead(prepare: Callable[[Item], Ready], items: Iterable[Item], depth: int) -> Iterator[Ready]:
    """`map`, on threads that stay `depth` items ahead, so that reading and decoding overlap with the model."""
    with ThreadPoolExecutor(min(depth, os.cpu_count() or 1, 8)) as pool:
        waiting: deque[Future[Ready]] = deque()
        for item in items:
            waiting.append(pool.submit(prepare, item))
            if len(waiting) > depth:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
