"""Stemming predictions the way that OK-VQA 1.1 stemmed its answers."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files

import inflection
import nltk

from mmices.errors import InputError
from mmices.files import CACHE, RESULTS, read_record, write_record
from mmices.metrics.nltk_data import provide_nltk_data
from mmices.options.datasets import Downloads


def _verb_lemmas() -> dict[str, str]:
    """WordNet's lemma for every word in -ing that has one. Kept in a working folder: WordNet takes seconds to load."""
    kept = CACHE / "nltk" / f"verb-lemmas.{nltk.__version__}.json"
    with suppress(InputError):  # it is missing or damaged
        return read_record(kept, dict[str, str])
    wordnet = nltk.corpus.wordnet
    verbs = list(wordnet.all_lemma_names("v"))
    irregular = [line.split()[0] for line in wordnet.raw("verb.exc").splitlines()]
    forms = [*irregular, *(stem + "ing" for verb in verbs for stem in (verb, verb.removesuffix("e")))]
    lemmatiser = nltk.WordNetLemmatizer()
    lemmas = {form: lemmatiser.lemmatize(form, "v") for form in forms if form.endswith("ing")}
    if RESULTS.is_dir():
        write_record(kept, lemmas)
    return lemmas


def load_stemmer(downloads: Downloads) -> Callable[[str], str]:
    provide_nltk_data(downloads)
    exceptions = dict(
        pair.split("=") for pair in files("mmices.metrics").joinpath("okvqa_stems.txt").read_text().split()
    )
    tagger = nltk.PerceptronTagger()
    lemmas = _verb_lemmas()

    def stem_word(word: str, tag: str) -> str:
        if word in exceptions:
            return exceptions[word]
        if word.endswith("ing"):
            return lemmas.get(word, word)
        return inflection.singularize(word) if tag in ("NNS", "NNPS") else word

    @cache
    def stem(text: str) -> str:
        return " ".join(stem_word(word, tag) for word, tag in tagger.tag(nltk.word_tokenize(text)))

    stem("racing dogs")  # reads the other data, so that a fault shows now
    return stem
