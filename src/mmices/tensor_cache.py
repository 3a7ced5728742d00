"""Tensors by content key, in immutable, memory-mapped packs that any number of jobs may add to."""

import os
import re
import sys
import time
import uuid
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from mmices.errors import InputError
from mmices.files import atomic

PACK_BYTES = 256 << 20
PACK_SECONDS = 30  # the most work that a killed job loses


class TensorCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._open = lru_cache(maxsize=2048)(_map)
        self._packs: dict[str, Path] = {}
        for pack in sorted(folder.glob("*.safetensors")):
            try:
                self._packs.update(dict.fromkeys(self._open(pack).keys(), pack))
            except SafetensorError:
                print(f"{pack} is damaged; its features will be computed again.", file=sys.stderr)
                pack.unlink(missing_ok=True)

    def __contains__(self, key: str) -> bool:
        return key in self._packs

    def has_all(self, keys: Iterable[str]) -> bool:
        return all(map(self._packs.__contains__, keys))

    def __getitem__(self, key: str) -> Tensor:
        return self._open(self._packs[key]).get_tensor(key)

    def fill(self, entries: Iterable[tuple[str, Tensor]]) -> None:
        """Store entries as they are computed; those that came before an error are kept."""
        waiting: dict[str, Tensor] = {}
        size = 0
        since = time.monotonic()
        try:
            for key, tensor in entries:
                waiting[key] = tensor.to("cpu", copy=True).contiguous()
                size += tensor.nbytes
                if size >= PACK_BYTES or time.monotonic() - since >= PACK_SECONDS:
                    full = waiting
                    waiting = {}
                    self._write(full)
                    size = 0
                    since = time.monotonic()
        finally:
            self._write(waiting)

    def _write(self, tensors: dict[str, Tensor]) -> None:
        if not tensors:
            return
        pack = self.folder / f"{uuid.uuid4().hex}.safetensors"
        with atomic(pack) as partial:
            try:
                save_file(tensors, partial)
            except SafetensorError as error:
                if code := re.search(r"os error (\d+)", str(error)):  # which safetensors has only in its message
                    raise OSError(int(code[1]), os.strerror(int(code[1])), str(self.folder)) from None
                raise InputError(f"cannot write to {self.folder}: {error}") from None
        self._packs.update(dict.fromkeys(tensors, pack))


def _map(pack: Path) -> Any:
    return safe_open(pack, "pt")
