"""Which folders of the store hold a model's answers, and which of them may be served."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mmices.files import read_record, write_record
from mmices.results import PREDICTIONS
from mmices.store.chunks import read_chunks
from mmices.store.format1 import identity_in_format_1
from mmices.store.identity import Identity

_ADOPTED = "adopted.json"  # the names of the folders whose answers count as this one's


@dataclass(frozen=True)
class Folder:
    path: Path
    identity: Identity

    @cached_property
    def seconds(self) -> list[float]:
        """What each of its answers took."""
        chunks = read_chunks(self.path, columns=["seconds"])
        return [seconds for table, _ in chunks for seconds in table["seconds"].to_pylist()]


class Folders:
    """Those of one model: of its weights, engine, dtype and options, under any arithmetic."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        folders = [folder for path in sorted(PREDICTIONS.glob("*")) if (folder := self._if_same_model(path))]
        served = [identity.folder, *(folder.path for folder in folders if folder.identity == identity)]
        for path in served:  # what an adopted folder had adopted comes with it
            served += [adopted for adopted in _adopted_by(path) if adopted not in served]
        self.served = list(dict.fromkeys(served))
        self.usable = [folder for folder in folders if folder.path in served]
        self.outdated = [folder for folder in folders if folder.path not in served]

    def _if_same_model(self, path: Path) -> Folder | None:
        facts = next((facts for _, facts in read_chunks(path, columns=[])), None)
        if facts is None:
            return None
        if facts["format"] == 1:
            identity = identity_in_format_1(path, facts, self._identity)
        else:
            identity = Identity.from_fields(facts["identity"])
        if identity is None or replace(identity, arithmetic=self._identity.arithmetic) != self._identity:
            return None
        return Folder(path, identity)

    def adopt(self, folder: Folder) -> None:
        adopted = [*_adopted_by(self._identity.folder), folder.path]
        write_record(self._identity.folder / _ADOPTED, [path.name for path in adopted])


def _adopted_by(path: Path) -> list[Path]:
    names = read_record(path / _ADOPTED, list[str]) if (path / _ADOPTED).exists() else []
    return [PREDICTIONS / name for name in names]
