"""CIDEr, BLEU and ROUGE-L through pycocoevalcap.

Its tokenizer's wrapper writes into site-packages, ignores Java's exit status and lets a stray line break shift
every later caption. So we call the bundled jar ourselves, with the same options.
"""

import shutil
import subprocess
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import regex
from numpy.typing import NDArray
from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer import ptbtokenizer

from mmices.errors import InputError
from mmices.normalisation import words_of

_References = Sequence[Sequence[str]]
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]")


def tokenise(captions: Sequence[str]) -> list[str]:
    if (java := shutil.which("java")) is None:
        raise InputError("scoring captions needs Java, and `java` is not on the PATH. Install any runtime, 8 or later.")
    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    # Java's own warnings, common under a cluster's limits, would otherwise land among the captions.
    command = [
        java,
        "-Xmx1g",
        "-XX:-UsePerfData",
        "-XX:+DisplayVMOutputToStderr",
        "-cp",
        str(jar),
        "edu.stanford.nlp.process.PTBTokenizer",
    ]
    text = "".join(" ".join(caption.split()) + "\n" for caption in captions)
    done = subprocess.run(
        [*command, "-preserveLines", "-lowerCase"], input=text.encode(errors="replace"), capture_output=True
    )
    lines = done.stdout.decode(errors="replace").split("\n")[:-1]
    if done.returncode or len(lines) != len(captions):
        said = (done.stderr or done.stdout).decode(errors="replace").strip()[-300:]
        status = f"status {done.returncode}, {len(lines)} lines for {len(captions)}"
        raise InputError(f"Java failed to tokenise the captions ({status}): {said}")
    return [
        " ".join(word for word in line.rstrip().split(" ") if word not in ptbtokenizer.PUNCTUATIONS) for line in lines
    ]


def _split_any_script(captions: Sequence[str]) -> list[str]:
    return [" ".join(words_of(caption)) for caption in captions]


def _tokenised(references: _References) -> tuple[list[list[str]], Callable[[Sequence[str]], list[str]]]:
    """The references, and the tokenizer that suits them."""
    flat = [caption for captions in references for caption in captions]
    # The Java tokenizer is made for English: it sees a Chinese caption as one word, and breaks up Hindi ones.
    is_other_script = sum(bool(_OTHER_SCRIPT.search(caption)) for caption in flat) > len(flat) / 20
    split = _split_any_script if is_other_script else tokenise
    stream = iter(split(flat))
    return [list(islice(stream, len(captions))) for captions in references], split


def cider_scorer(references: _References) -> Callable[[Sequence[str]], list[float]]:
    """Word weights come from these references, so scores on different query sets cannot be compared or averaged."""
    tokenised, split = _tokenised(references)

    def score(predictions: Sequence[str]) -> list[float]:
        candidates = {row: [caption] for row, caption in enumerate(split(predictions))}
        return (100 * Cider().compute_score(dict(enumerate(tokenised)), candidates)[1]).tolist()

    return score


def rouge_scorer(references: _References) -> Callable[[Sequence[str]], list[float]]:
    tokenised, split = _tokenised(references)

    def score(predictions: Sequence[str]) -> list[float]:
        return [100 * Rouge().calc_score([text], own) for text, own in zip(split(predictions), tokenised, strict=True)]

    return score


def bleu_statistics(references: _References) -> Callable[[Sequence[str]], list[list[float]]]:
    """Per query: its own BLEU-4; its length and the closest reference's; its n-grams, and those of them that match."""
    tokenised, split = _tokenised(references)

    def count(predictions: Sequence[str]) -> list[list[float]]:
        found = [
            cook_test(text, cook_refs(own), "closest") for text, own in zip(split(predictions), tokenised, strict=True)
        ]
        counts = np.array([[one["testlen"], one["reflen"], *one["guess"], *one["correct"]] for one in found])
        return np.column_stack([_bleu(counts), counts]).tolist()

    return count


def corpus_bleu(statistics: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    return _bleu(weights @ statistics[:, 1:])


def _bleu(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    """[corpora, 10] to [corpora], with pycocoevalcap's guards against zero."""
    precisions = (counts[:, 6:] + 1e-15) / (counts[:, 2:6] + 1e-9)
    ratio = (counts[:, 0] + 1e-15) / (counts[:, 1] + 1e-9)
    return 100 * precisions.prod(axis=1) ** 0.25 * np.exp(np.minimum(0, 1 - 1 / ratio))
