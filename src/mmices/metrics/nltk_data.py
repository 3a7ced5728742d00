"""Finding, converting or downloading the NLTK data that the stemmer needs."""

import json
import os
import pickle
import shutil
from pathlib import Path
from typing import Any

import nltk

from mmices.download.archives import archive_path, download_archive, is_unpacked
from mmices.errors import InputError
from mmices.files import host_lock, write_text
from mmices.options.datasets import Downloads

# Each archive, and where NLTK looks for its content.
_DATA = {
    "punkt_tab.zip": ["tokenizers/punkt_tab/english/"],
    "averaged_perceptron_tagger_eng.zip": ["taggers/averaged_perceptron_tagger_eng/"],
    "wordnet.zip": ["corpora/wordnet/", "corpora/wordnet.zip/wordnet/"],
}


def _find(*resources: str) -> Any:
    for resource in resources:
        try:
            return nltk.data.find(resource)
        except LookupError:
            continue
    return None


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        containers = {"set", "int", "long", "object", "defaultdict", "_reconstructor"}
        builtin = module in ("__builtin__", "builtins", "collections", "copy_reg", "copyreg") and name in containers
        if builtin or (module == "nltk.tokenize.punkt" and name.startswith("Punkt") and name.isidentifier()):
            return super().find_class(module, name)
        raise InputError(f"NLTK's data holds {module}.{name}, which is not data")


def _import_conda_data(folder: Path) -> None:
    """Make a current copy of conda-forge's nltk_data. NLTK reads neither its pickles nor its hard-linked files."""
    tagger = "taggers/averaged_perceptron_tagger"
    pickles = ["tokenizers/punkt/PY3/english.pickle", f"{tagger}/averaged_perceptron_tagger.pickle"]
    for root in map(Path, nltk.data.path):
        sources = [root / name for name in (*pickles, "corpora/wordnet")]
        if (folder / "corpora").exists() or not all(
            source.exists() and source.stat().st_uid in (0, os.getuid()) for source in sources
        ):
            continue
        partial = folder.with_name(".nltk.partial")
        shutil.copytree(sources[2], partial / "corpora/wordnet", dirs_exist_ok=True)
        with sources[0].open("rb") as punkt, sources[1].open("rb") as perceptron:
            parameters = _DataUnpickler(punkt).load()._params
            weights, tags, classes = _DataUnpickler(perceptron).load()
        for part, content in {"weights": weights, "tagdict": tags, "classes": sorted(classes)}.items():
            write_text(partial / f"{tagger}_eng/averaged_perceptron_tagger_eng.{part}.json", json.dumps(content))
        tables = {
            "abbrev_types.txt": sorted(parameters.abbrev_types),
            "sent_starters.txt": sorted(parameters.sent_starters),
            "collocations.tab": map("\t".join, sorted(parameters.collocations)),
            "ortho_context.tab": (f"{word}\t{flags}" for word, flags in parameters.ortho_context.items()),
        }
        for name, lines in tables.items():
            write_text(partial / "tokenizers/punkt_tab/english" / name, "\n".join(lines))
        shutil.rmtree(folder, ignore_errors=True)  # at most what a failed download left
        partial.replace(folder)


def _make_private(folder: Path) -> None:
    """NLTK refuses data that others may write to, as a cluster's usual umask leaves it."""
    for path in (folder, *folder.rglob("*")):
        if (mode := path.stat().st_mode) & 0o022:
            path.chmod(mode & ~0o022)


def _own_folder(downloads: Downloads) -> Path:
    """Which NLTK will search first."""
    folder = (downloads.folder / "nltk").absolute()
    if str(folder) not in nltk.data.path:
        nltk.data.path.insert(0, str(folder))
    return folder


def missing_archives(downloads: Downloads) -> list[str]:
    """All or none: an installed WordNet comes with the rest, in a form that can be read or converted."""
    _own_folder(downloads)
    is_installed = any(any(Path(root, "corpora").glob("wordnet*")) for root in nltk.data.path)
    return [] if is_installed else list(_DATA)


def provide_nltk_data(downloads: Downloads) -> None:
    """Uses NLTK's data where it is installed, and downloads it otherwise."""
    folder = _own_folder(downloads)
    with host_lock(folder):
        _import_conda_data(folder)
        if folder.exists():
            _make_private(folder)
        for archive, resources in _DATA.items():
            found = _find(*resources)
            # An archive that is still there was not unpacked to its end, unless the user supplied it.
            unfinished = archive_path(downloads, archive).exists() and not is_unpacked(downloads, archive)
            if unfinished or not found:
                try:
                    download_archive(downloads, archive)
                except InputError as error:
                    installed = "Or set NLTK_DATA to an installed copy."
                    raise InputError(f"the okvqa metric needs NLTK's data, but {error}. {installed}") from None
                _make_private(folder)
