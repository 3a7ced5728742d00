"""The image cache's bound. Features that do not fit are encoded again whenever they are needed."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator

from torch import Tensor

from mmices.errors import is_lack_of_space
from mmices.files import nearest_existing
from mmices.results import IMAGE_CACHE_GIGABYTES
from mmices.tensor_cache import PACK_BYTES, TensorCache

_LEFT_FREE = 10e9  # bytes, or a twentieth of a smaller disk, for the results


class ImageCache(TensorCache):
    is_full = False

    def _room(self) -> float:
        """In bytes, beside the caches of all models."""
        disk = shutil.disk_usage(nearest_existing(self.folder))
        room = disk.free - min(_LEFT_FREE, disk.total / 20)
        if bound := os.environ.get(IMAGE_CACHE_GIGABYTES):
            held = sum(pack.stat().st_size for pack in self.folder.parent.glob("*/[!.]*.safetensors"))
            room = min(room, float(bound) * 1e9 - held)
        return room

    def fill(self, entries: Iterable[tuple[str, Tensor]]) -> None:
        """As far as there is room."""
        if self.is_full:
            return
        try:
            super().fill(self._fitting(entries))
        except OSError as error:  # a quota does not show as missing space
            if not is_lack_of_space(error):
                raise
            self.is_full = True
        if self.is_full:
            print("The image cache is full; further images are encoded each time they are needed.", file=sys.stderr)

    def _fitting(self, entries: Iterable[tuple[str, Tensor]]) -> Iterator[tuple[str, Tensor]]:
        room = self._room()
        unchecked = 0
        for key, tensor in entries if room > 0 else ():
            room -= tensor.nbytes
            if room < 0:
                break
            yield key, tensor
            unchecked += tensor.nbytes
            if unchecked >= PACK_BYTES:  # other jobs fill the disk too
                room = min(room, self._room())
                unchecked = 0
        self.is_full = room <= 0
