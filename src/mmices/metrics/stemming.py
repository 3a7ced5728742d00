"""Stemming predictions the way that OK-VQA 1.1 stemmed its answers."""

import json
import pickle
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import inflection
import nltk
from nltk.tokenize.punkt import save_punkt_params

from mmices.config.datasets import Downloads
from mmices.download.archives import archive_path, download_archive, receipt
from mmices.errors import InputError
from mmices.files import host_lock, write_text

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


def _convert_pickles(folder: Path) -> None:
    """conda-forge ships NLTK's data as pickles, which NLTK no longer reads."""
    if not _find(*_DATA["punkt_tab.zip"]) and (old := _find("tokenizers/punkt/PY3/english.pickle")):
        with old.open() as stream:
            parameters = _DataUnpickler(stream).load()._params
        save_punkt_params(parameters, str(folder / "tokenizers/.partial/english"))
        (folder / "tokenizers/.partial").replace(folder / "tokenizers/punkt_tab")
    name = "averaged_perceptron_tagger"
    if not _find(*_DATA[f"{name}_eng.zip"]) and (old := _find(f"taggers/{name}/{name}.pickle")):
        with old.open() as stream:
            weights, tags, classes = _DataUnpickler(stream).load()
        for part, content in {"weights": weights, "tagdict": tags, "classes": sorted(classes)}.items():
            write_text(folder / f"taggers/.partial/{name}_eng.{part}.json", json.dumps(content))
        (folder / "taggers/.partial").replace(folder / f"taggers/{name}_eng")


def _make_private(folder: Path) -> None:
    """NLTK refuses data that others may write to, as a cluster's usual umask leaves it."""
    for path in (folder, *folder.rglob("*")):
        if (mode := path.stat().st_mode) & 0o022:
            path.chmod(mode & ~0o022)


def load_stemmer(downloads: Downloads) -> Callable[[str], str]:
    """Uses NLTK's data where it is installed, and downloads it otherwise."""
    folder = (downloads.folder / "nltk").absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if str(folder) not in nltk.data.path:
        nltk.data.path.append(str(folder))
    with host_lock(folder):
        _make_private(folder)
        _convert_pickles(folder)
        _make_private(folder)
        for archive, resources in _DATA.items():
            found = _find(*resources)
            # An archive that is still there was not unpacked to its end, unless the receipt says so.
            unfinished = archive_path(downloads, archive).exists() and not receipt(downloads, archive).exists()
            if unfinished or not found:
                try:
                    download_archive(downloads, archive)
                except InputError as error:
                    installed = "Or set NLTK_DATA to an installed copy, which NLTK reads only after `chmod -R go-w`."
                    raise InputError(f"the okvqa metric needs NLTK's data, but {error}. {installed}") from None
                _make_private(folder)
    exceptions = dict(
        pair.split("=") for pair in files("mmices.metrics").joinpath("okvqa_stems.txt").read_text().split()
    )
    tagger, lemmatiser = nltk.PerceptronTagger(), nltk.WordNetLemmatizer()

    def stem_word(word: str, tag: str) -> str:
        if word in exceptions:
            return exceptions[word]
        if word.endswith("ing"):
            return lemmatiser.lemmatize(word, "v")
        return inflection.singularize(word) if tag in ("NNS", "NNPS") else word

    @cache
    def stem(text: str) -> str:
        return " ".join(stem_word(word, tag) for word, tag in tagger.tag(nltk.word_tokenize(text)))

    stem("racing dogs")  # reads all three kinds of data, so that a fault shows now
    return stem
