"""The text side of OpenFlamingo, in which a token sees the latest image."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from tokenizers import AddedToken

from mmices.engine.sequence import Ints, Tokens
from mmices.files import read_json
from mmices.models.text.prompter import Prompter, attending, read_tokenizer
from mmices.prompts.prompt import IMAGE, Request

if TYPE_CHECKING:
    from mmices.models.model import Model

END_OF_CHUNK = "<|endofchunk|>"
PAD = "<PAD>"


class OpenFlamingoPrompter(Prompter):
    def __init__(self, model: "Model") -> None:
        folder = model.weights["language_model"].path
        tokenizer = read_tokenizer(folder)
        tokenizer.add_special_tokens([AddedToken(name, normalized=False) for name in (END_OF_CHUNK, IMAGE, PAD)])
        config = read_json(folder / "config.json")
        super().__init__(model, tokenizer, config.get("max_seq_len") or config.get("max_position_embeddings", 2048))
        self._image_id = self.token(IMAGE)
        self.stops = (self.token(END_OF_CHUNK),)
        self.banned = (self._image_id,)

    def expand(self, request: Request) -> list[str]:
        first, *rest = request.text.split(IMAGE)
        return [first, *(IMAGE + text for text in rest)]

    def locate(self, ids: Ints, request: Request) -> Tokens:
        return attending(ids, np.cumsum(ids == self._image_id) - 1, request)

    def decode(self, tokens: Sequence[int]) -> str:
        """As transformers did in 2023: no space before punctuation or a contraction."""
        return re.sub(r" (?=[.?!,]|n't|'(?:m|s|ve|re))| (') ", r"\1", super().decode(tokens))
