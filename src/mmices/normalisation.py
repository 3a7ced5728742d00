"""One form for texts that say the same, in any script. Numbers keep their points and signs."""

import unicodedata
from functools import lru_cache

import regex

# Scripts that put no spaces between words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

_DASHES = regex.compile(r"[\p{Pd}\u2212]")
_THOUSANDS = regex.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")
_DECIMAL = regex.compile(r"(?<![\w.])(\d*)\.(\d+)(?!\d|\.\d)")
_WITHIN_A_WORD = regex.compile(r"(?<=[\p{L}\p{M}])\.(?=\p{L})|(?<!\d)['\u2019]|\p{Cf}")
_SEPARATING = regex.compile(
    r"""
      (?<=[\p{L}\p{M}])-(?=\w) | (?<=\d)-(?=\p{L})     # a hyphen, but not a sign: -4 and O- keep theirs
    | (?<!\S)-(?!\S)
    | ,
    | (?<!\d)[^\P{P}\-%\#&@] | [^\P{P}\-%\#&@](?!\d)   # other punctuation, unless between digits: 3.4, 3/4, 12:30
    | `
    """,
    regex.VERBOSE,
)
_UNSPACED_CHARACTER = regex.compile(rf"(?=[{_UNSPACED}])\X")
_BESIDE_UNSPACED = regex.compile(rf"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")


@lru_cache(maxsize=1 << 18)
def normalise(text: str) -> str:
    """`Yes!` is `yes`, `2.0` is `2` and `猫。` is `猫`; `3.4 cm` is not `34 cm`, nor `-4` `4`."""
    folded = unicodedata.normalize("NFC", "".join(map(_plain_character, text)).casefold())
    plain = _DASHES.sub("-", folded)
    plain = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), plain)
    plain = _DECIMAL.sub(_shortest, plain)
    plain = _SEPARATING.sub(" ", _WITHIN_A_WORD.sub("", plain))
    words = _BESIDE_UNSPACED.sub("", " ".join(plain.split()))
    return words or " ".join(folded.split())  # an answer may be a punctuation mark


def words_of(text: str) -> list[str]:
    """Normalised words, and single characters where a script has no spaces."""
    return _UNSPACED_CHARACTER.sub(r" \g<0> ", normalise(text)).split()


def _plain_character(character: str) -> str:
    """Any script's digits and wide forms as in ASCII. NFKC would do that too, but also make 10² into 102."""
    if character.isdecimal():
        return str(int(character))
    if unicodedata.decomposition(character).startswith(("<wide>", "<narrow>")):
        return unicodedata.normalize("NFKC", character)
    return character


def _shortest(decimal: "regex.Match[str]") -> str:
    whole = decimal[1] or "0"
    fraction = decimal[2].rstrip("0")
    return f"{whole}.{fraction}" if fraction else whole
