"""Which arithmetic gave an answer: the source behind a family on a back end, and the libraries that define it."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from mmices.backends.backend import Backend
from mmices.files import bundled, digest
from mmices.models.family import Family
from mmices.source import PACKAGE, PLUMBING, Code, code_of, file_digest, library_versions, module_file

# Per family and back end, this release's version and the digest of its source. A test keeps the digests true.
RELEASED = Path(__file__).with_name("released.json")

# Imported by the arithmetic without being part of it. Pixels are in each answer's key.
_BESIDE = (
    "backends/backend.py",
    "backends/engines/image_cache.py",
    "backends/environment.py",
    "devices.py",
    "images.py",
    "tensor_cache.py",
    "threads.py",
)


@dataclass(frozen=True)
class Arithmetic:
    version: str  # a release's number, or the digest of source that matches no release
    libraries: dict[str, str]
    files: dict[str, str] = field(default_factory=dict, compare=False)  # digests, only to say what changed

    def changes_since(self, earlier: "Arithmetic") -> list[str]:
        changes = [
            f"{name} went from {earlier.libraries.get(name)} to {version}"
            for name, version in self.libraries.items()
            if version != earlier.libraries.get(name)
        ]
        if self.version != earlier.version:
            files = [name for name, now in self.files.items() if earlier.files and earlier.files.get(name) != now]
            changes.append(f"mmices changed in {', '.join(files) or 'the code that runs it'}")
        return changes


def arithmetic_code(family: Family, backend: Backend) -> Code:
    roots = [module_file(name) for name in (backend.answerer, family.prompter, family.network) if name]
    roots += backend.further_source
    if backend.requirements:
        roots.append(os.path.relpath(bundled(backend.requirements), PACKAGE))
    return code_of(roots, [*PLUMBING, *_BESIDE], family.libraries)


def source_digests(family: Family, backend: Backend) -> dict[str, str]:
    files = map(Path, arithmetic_code(family, backend).stamps)
    return {_short_name(file): file_digest(file)[:16] for file in files}


def _short_name(file: Path) -> str:
    return file.relative_to(PACKAGE).as_posix() if file.suffix == ".py" else file.name


def arithmetic_of(family: Family, backend: Backend) -> Arithmetic:
    files = source_digests(family, backend)
    released = json.loads(RELEASED.read_bytes()).get(f"{family.name}/{backend.name}", {})
    version = str(released["version"]) if released.get("source") == digest(files) else digest(files)
    return Arithmetic(version, library_versions(*family.libraries), files)
