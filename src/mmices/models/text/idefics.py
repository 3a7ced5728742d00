"""The text side of IDEFICS, in which a token sees the latest image of its sequence."""

from typing import TYPE_CHECKING

import numpy as np

from mmices.engine.sequence import Ints, Tokens
from mmices.files import read_json
from mmices.models.text.prompter import Prompter, attending, read_tokenizer
from mmices.prompts.prompt import IMAGE, Request

if TYPE_CHECKING:
    from mmices.models.model import Model

FAKE = "<fake_token_around_image>"
END_OF_UTTERANCE = "<end_of_utterance>"


class IdeficsPrompter(Prompter):
    def __init__(self, model: "Model") -> None:
        folder = model.weights["path"].path
        tokenizer = read_tokenizer(folder)
        super().__init__(model, tokenizer, read_json(folder / "config.json").get("max_sequence_length", 2048))
        self.is_instruct = tokenizer.token_to_id(END_OF_UTTERANCE) is not None
        self._image_id = self.token(IMAGE)
        self._end_id = self.token("</s>")
        self.stops = (self._end_id, self.token(END_OF_UTTERANCE)) if self.is_instruct else (self._end_id,)
        self.banned = (self.token(FAKE), self._image_id)
        self.line_ends = (tokenizer.encode("\n", add_special_tokens=False).ids[-1],)

    def expand(self, request: Request) -> list[str]:
        """Adjacent images share the fake token between them."""
        pieces = [piece.strip(" ") for piece in unwrapped(request.text).split(IMAGE)]
        first, *rest = f"{FAKE}{IMAGE}{FAKE}".join(pieces).replace(FAKE * 2, FAKE).split(IMAGE)
        return ["<s>" + first, *(IMAGE + text for text in rest)]

    def locate(self, ids: Ints, request: Request) -> Tokens:
        """An image is seen from its token up to and including the next `</s>`."""
        places = np.arange(len(ids))
        is_image = ids == self._image_id
        last_image = np.maximum.accumulate(np.where(is_image, places, -1))
        last_end = np.maximum.accumulate(np.where(ids == self._end_id, places, -1))
        last_earlier_end = np.concatenate([[-1], last_end[:-1]])
        images = np.where(last_earlier_end > last_image, -1, np.cumsum(is_image) - 1)
        return attending(ids, images, request)


def unwrapped(text: str) -> str:
    """Without what the IDEFICS processor adds itself, in case a user wrote it out."""
    return text.removeprefix("<s>").replace(FAKE + IMAGE, IMAGE).replace(IMAGE + FAKE, IMAGE)
