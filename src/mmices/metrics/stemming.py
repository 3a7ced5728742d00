"""Stemming predictions the way that OK-VQA 1.1 stemmed its answers."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files

import inflection
import nltk

from mmices.metrics.nltk_data import provide_nltk_data
from mmices.options.datasets import Downloads


def load_stemmer(downloads: Downloads) -> Callable[[str], str]:
    provide_nltk_data(downloads)
    exceptions = dict(
        pair.split("=") for pair in files("mmices.metrics").joinpath("okvqa_stems.txt").read_text().split()
    )
    tagger = nltk.PerceptronTagger()
    lemmatiser = nltk.WordNetLemmatizer()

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
