"""The text side of OpenFlamingo and IDEFICS, in both of which a token sees the latest image."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import AddedToken

from mmices.config.models import Neural, Template
from mmices.engine.sequence import Ints, Tokens
from mmices.files import read_json
from mmices.models.text.prompter import IMAGE, Prompter, Request, read_tokenizer
from mmices.tasks import Task

END_OF_CHUNK, PAD = "<|endofchunk|>", "<PAD>"
FAKE, END_OF_UTTERANCE = "<fake_token_around_image>", "<end_of_utterance>"

OPEN_FLAMINGO: dict[Task, Template] = {
    "vqa": Template(example="{image}Question:{question} Short answer:{answer}<|endofchunk|>\n"),
    "caption": Template(example="{image}Output:{answer}<|endofchunk|>\n"),
}
IDEFICS: dict[Task, Template] = {
    "vqa": Template(
        prefix="Instruction: provide an answer to the question. Use the image to answer.\n",
        example="Image:{image}Question: {question} Answer: {answer}\n",
    ),
    "caption": Template(example="Image:{image}Caption: {answer}\n"),
}
IDEFICS_INSTRUCT: dict[Task, Template] = IDEFICS | {
    "caption": Template(
        example="User:{image}Describe the image briefly.<end_of_utterance>\nAssistant: {answer}<end_of_utterance>\n"
    )
}


def _seeing(ids: Ints, images: Ints, request: Request) -> Tokens:
    return Tokens(ids, images, tuple(image.key for image in request.images), request.max_new_tokens, int(images[-1]))


class OpenFlamingoPrompter(Prompter):
    def __init__(self, model: Neural, folder: Path) -> None:
        tokenizer, config = read_tokenizer(folder), read_json(folder / "config.json")
        tokenizer.add_special_tokens([AddedToken(name, normalized=False) for name in (END_OF_CHUNK, IMAGE, PAD)])
        super().__init__(
            model, tokenizer, config.get("max_seq_len") or config.get("max_position_embeddings", 2048), OPEN_FLAMINGO
        )
        self.stops, self.banned = (self.token(END_OF_CHUNK),), (self.token(IMAGE),)

    def expand(self, request: Request) -> str:
        return request.text

    def locate(self, ids: Ints, request: Request) -> Tokens:
        return _seeing(ids, np.cumsum(ids == self.banned[0]) - 1, request)

    def decode(self, tokens: Sequence[int]) -> str:
        """As transformers did in 2023: no space before punctuation or a contraction."""
        return re.sub(r" (?=[.?!,]|n't|'(?:m|s|ve|re))| (') ", r"\1", super().decode(tokens))


class IdeficsPrompter(Prompter):
    def __init__(self, model: Neural, folder: Path) -> None:
        tokenizer = read_tokenizer(folder)
        instruct = tokenizer.token_to_id(END_OF_UTTERANCE) is not None
        context = read_json(folder / "config.json").get("max_sequence_length", 2048)
        super().__init__(model, tokenizer, context, IDEFICS_INSTRUCT if instruct else IDEFICS)
        self.stops = tuple(map(self.token, ["</s>", END_OF_UTTERANCE] if instruct else ["</s>"]))
        self.banned = (self.token(FAKE), self.token(IMAGE))
        self.line_ends = (tokenizer.encode("\n", add_special_tokens=False).ids[-1],)

    def expand(self, request: Request) -> str:
        """Adjacent images share the fake token between them."""
        pieces = [piece.strip(" ") for piece in unwrapped(request.text).split(IMAGE)]
        return "<s>" + f"{FAKE}{IMAGE}{FAKE}".join(pieces).replace(FAKE * 2, FAKE)

    def locate(self, ids: Ints, request: Request) -> Tokens:
        """An image is seen from its token up to and including the next `</s>`."""
        places, is_image = np.arange(len(ids)), ids == self.banned[1]
        last_image = np.maximum.accumulate(np.where(is_image, places, -1))
        last_end = np.maximum.accumulate(np.where(ids == self.stops[0], places, -1))
        return _seeing(ids, np.where(np.r_[-1, last_end[:-1]] > last_image, -1, np.cumsum(is_image) - 1), request)


def unwrapped(text: str) -> str:
    """Without what the IDEFICS processor adds itself, in case a user wrote it out."""
    return text.removeprefix("<s>").replace(FAKE + IMAGE, IMAGE).replace(IMAGE + FAKE, IMAGE)
