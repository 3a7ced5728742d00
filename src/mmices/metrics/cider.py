"""CIDEr through pycocoevalcap.

Its tokenizer's wrapper writes into site-packages, ignores Java's exit status and lets a stray line break shift
every later caption. So we call the bundled jar ourselves, with the same options.
"""

import shutil
import subprocess
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import regex
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.tokenizer import ptbtokenizer

from mmices.errors import InputError
from mmices.normalisation import UNSPACED, normalise

_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]")
_UNSPACED_CHARACTER = regex.compile(rf"(?=[{UNSPACED}])\X")


def tokenise(captions: Sequence[str]) -> list[str]:
    if (java := shutil.which("java")) is None:
        raise InputError("the cider metric needs Java, and `java` is not on the PATH. Install any runtime, 8 or later.")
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
    """Normalised words, and single characters where a script has no spaces."""
    return [" ".join(_UNSPACED_CHARACTER.sub(r" \g<0> ", normalise(caption)).split()) for caption in captions]


def cider_scorer(references: Sequence[Sequence[str]]) -> Callable[[Sequence[str]], list[float]]:
    """Word weights come from these references, so scores on different query sets cannot be compared or averaged."""
    flat = [caption for captions in references for caption in captions]
    # The Java tokenizer is made for English: it sees a Chinese caption as one word, and breaks up Hindi ones.
    is_other_script = sum(bool(_OTHER_SCRIPT.search(caption)) for caption in flat) > len(flat) / 20
    split = _split_any_script if is_other_script else tokenise
    stream = iter(split(flat))
    tokenised = {row: list(islice(stream, len(captions))) for row, captions in enumerate(references)}

    def score(predictions: Sequence[str]) -> list[float]:
        candidates = {row: [caption] for row, caption in enumerate(split(predictions))}
        return (100 * Cider().compute_score(tokenised, candidates)[1]).tolist()

    return score
