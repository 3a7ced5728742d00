"""Reading a chat in OpenAI's or transformers' format."""

import base64
import binascii
import io
from collections.abc import Mapping, Sequence
from typing import Any

from PIL import Image

from mmices.errors import InputError
from mmices.images import MAX_PIXELS
from mmices.picture import Picture, held, picture_of
from mmices.prompts.chat import Turn
from mmices.prompts.prompt import PromptExample

Messages = Sequence[Mapping[str, Any]]
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


def read_turns(messages: Messages) -> list[Turn]:
    turns = []
    for number, message in enumerate(messages, 1):
        try:
            content = message["content"]
            turns.append(
                Turn(_ROLES[message["role"]], [content] if isinstance(content, str) else list(map(_part, content)))
            )
        except (KeyError, TypeError, InputError) as error:
            reason = (
                error
                if isinstance(error, InputError)
                else "it needs a role, and content that is text or a list of parts"
            )
            raise InputError(f"message {number}: {reason}") from None
    if not turns or turns[-1].role != "user":
        raise InputError("the last message must be the user's")
    return turns


def _part(part: Mapping[str, Any]) -> str | Picture:
    if part["type"] == "text":
        return str(part["text"])
    image = part["image_url"]["url"] if part["type"] == "image_url" else part.get("path") or part["image"]
    if isinstance(image, str) and image.startswith(("http://", "https://")):
        raise InputError("an image is not downloaded; give its file, or a data URL")
    if not (isinstance(image, str) and image.startswith("data:")):
        return picture_of(image)
    try:
        with Image.open(io.BytesIO(base64.b64decode(image.partition(",")[2]))) as decoded:
            if decoded.width * decoded.height > MAX_PIXELS:
                raise InputError(f"its image has over {MAX_PIXELS:,} pixels")
            picture = held(decoded)
    except (OSError, binascii.Error):
        raise InputError("its data URL holds no readable image") from None
    picture.data_url = image
    return picture


def as_examples(turns: list[Turn]) -> list[PromptExample]:
    """For a model without a chat template: each user's turn with the reply to it, and last the query."""
    if [turn.role for turn in turns] != ["user", "assistant"] * (len(turns) // 2) + ["user"]:
        raise InputError("this model has no chat template, so the user's and the assistant's turns must alternate")
    texts = ["".join(part for part in turn.parts if isinstance(part, str)) for turn in turns] + [""]
    return [
        PromptExample("", tuple(part for part in turn.parts if isinstance(part, Picture)), question, answer)
        for turn, question, answer in zip(turns[::2], texts[::2], texts[1::2], strict=True)
    ]
