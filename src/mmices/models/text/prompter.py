"""From a model's text to tokens, and back."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tokenizers import Tokenizer, normalizers

from mmices.engine.branches import Branches
from mmices.engine.planner import equal_start
from mmices.engine.sequence import Decoding, Ints, Tokens
from mmices.errors import InputError
from mmices.files import read_text
from mmices.prompts.prompt import IMAGE, MARK, Prompt, Request

if TYPE_CHECKING:
    from mmices.models.model import Model


def read_tokenizer(folder: Path) -> Any:
    """From tokenizer.json itself: transformers would rebuild it, and tokenise differently than in 2023."""
    text = read_text(folder / "tokenizer.json")
    try:
        return Tokenizer.from_str(text)
    except Exception as error:  # the library raises nothing more specific
        raise InputError(f"{folder / 'tokenizer.json'}: {error}") from None


def drop_marks(tokenizer: Any) -> None:
    earlier = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
    tokenizer.normalizer = normalizers.Sequence([normalizers.Replace(MARK, ""), *earlier])


def _boundary_pattern(tokenizer: Any) -> re.Pattern[str]:
    """The added tokens before which a tokenizer cuts its text, whatever stands around them."""
    added = tokenizer.get_added_tokens_decoder().values()
    inner = {character for token in added for character in token.content[1:]}
    clean = [
        re.escape(token.content)
        for token in added
        if not (token.normalized or token.lstrip or token.single_word or token.content[0] in inner)
    ]
    return re.compile("|".join(clean) if clean and not tokenizer.encode_special_tokens else "(?!)")


def attending(ids: Ints, images: Ints, request: Request) -> Tokens:
    """A Flamingo's tokens: each attends to one image, and generated ones to the image of the last."""
    return Tokens(ids, images, tuple(image.key for image in request.images), request.max_new_tokens, int(images[-1]))


class Prompter(ABC):
    stops: tuple[int, ...]
    banned: tuple[int, ...]
    line_ends: tuple[int, ...] = ()  # further stops, for experiments only

    def __init__(self, model: "Model", tokenizer: Any, context: int) -> None:
        self.options = model.options
        self.request = model.request
        self.tokenizer = tokenizer
        self.context = model.options.context or context
        tokenizer.no_padding()
        tokenizer.no_truncation()
        drop_marks(tokenizer)
        # A token that is matched after normalising needs a mark that stays: a zero-width joiner.
        added = [token for token in tokenizer.get_added_tokens_decoder().values() if token.content.strip()[1:]]
        self._marks = {IMAGE: MARK} | {
            token.content: "\u200d" if token.normalized else MARK for token in added if token.special
        }
        self._special = re.compile("|".join(map(re.escape, sorted(self._marks, key=len, reverse=True))))
        self._boundary = _boundary_pattern(tokenizer)

    def token(self, name: str) -> int:
        if (number := self.tokenizer.token_to_id(name)) is None:
            raise InputError(f"the model's tokenizer has no token {name}")
        return number

    def plain(self, text: str) -> str:
        """A user's text, marked so that no part of it is read as a special token."""
        return self._special.sub(lambda found: found[0][0] + self._marks[found[0]] + found[0][1:], text)

    def decoding(self, experiment: bool, further_stops: tuple[int, ...] = ()) -> Decoding:
        line_ends = self.line_ends if experiment else ()
        return Decoding(self.options.beams, self.stops + line_ends + further_stops, self.banned)

    def encode(self, requests: Sequence[Request]) -> list[Tokens]:
        """Prompts repeat each other's demonstrations, so each distinct piece of text is tokenised once."""
        cut = [self._separable(self.expand(request)) for request in requests]
        ids = self._tokenise(chain.from_iterable(cut))
        branches = cache(self._branches)
        encoded = []
        for pieces, request in zip(cut, requests, strict=True):
            parts = [ids[piece] for piece in pieces]
            if request.continuations:
                parts[-1], tree = branches(pieces[-1], request.continuations)
                tokens = self.locate(np.concatenate(parts), request)
                encoded.append(replace(tokens, max_new_tokens=len(tree.levels), branches=tree))
            else:
                encoded.append(self.locate(np.concatenate(parts), request))
        return encoded

    def _tokenise(self, texts: Iterable[str]) -> dict[str, Ints]:
        distinct = list(dict.fromkeys(texts))
        encodings = self.tokenizer.encode_batch_fast(distinct, add_special_tokens=False)
        return {text: np.array(encoding.ids, np.int64) for text, encoding in zip(distinct, encodings, strict=True)}

    def _branches(self, last_piece: str, continuations: tuple[str, ...]) -> tuple[Ints, Branches]:
        """A choice's first token may merge with the prompt's last. All are scored from the earliest change."""
        ids = self._tokenise([last_piece, *(last_piece + text for text in continuations)])
        wholes = [ids[last_piece + text] for text in continuations]
        start = min(equal_start(ids[last_piece], whole[:-1]) for whole in wholes)
        return ids[last_piece][:start], Branches([whole[start:].tolist() for whole in wholes])

    def end_of_turn(self, following: str) -> str:
        """Of the text that follows an answer in a template: up to its first special token, or else all of it."""
        if special := self._special.search(following):
            return following[: special.end()]
        return following.rstrip(" ") or self.tokenizer.id_to_token(self.stops[0])

    def _separable(self, pieces: list[str]) -> list[str]:
        """Joined wherever tokenising them apart might give other tokens."""
        kept = pieces[:1]
        for piece in pieces[1:]:
            if self._boundary.match(piece):
                kept.append(piece)
            else:
                kept[-1] += piece
        return kept

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(list(tokens), skip_special_tokens=True)

    def require_fit(self, request: Request, tokens: Tokens) -> None:
        if not self.fits(tokens):
            raise InputError(
                f"the prompt for '{request.id}' has {len(tokens):,} tokens and may generate {tokens.max_new_tokens}, "
                f"but the model's limit is {self.context:,}. Use fewer shots, or set overflow: drop-demonstrations."
            )

    def fits(self, tokens: Tokens) -> bool:
        return len(tokens) + tokens.max_new_tokens <= self.context

    def fit(self, prompt: Prompt) -> tuple[Request, Tokens, int]:
        """The prompt within the context, and how many demonstrations that cost, if the model's config allows any."""
        for dropped in range(len(prompt.demonstrations) + 1):
            request = self.request(prompt.without(dropped))
            [tokens] = self.encode([request])
            if self.fits(tokens) or self.options.overflow == "error":
                break
        self.require_fit(request, tokens)
        return request, tokens, dropped

    @abstractmethod
    def expand(self, request: Request) -> list[str]:
        """The complete text for the tokenizer, cut before each image."""

    @abstractmethod
    def locate(self, ids: Ints, request: Request) -> Tokens:
        """Say which image each token belongs to."""
