"""The text side of any image-text model in transformers."""

import os.path
import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import TemplateError
from PIL import Image
from transformers import AutoConfig, AutoProcessor, GenerationConfig

from mmices.engine.sequence import Ints, Tokens
from mmices.errors import InputError
from mmices.models.text.prompter import Prompter
from mmices.picture import Picture
from mmices.prompts.prompt import IMAGE, Request

if TYPE_CHECKING:
    from mmices.models.model import Model

_TILING_SWITCHES = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan")
_VISUAL_TOKENS = ("image_token", "fake_image_token", "global_image_tag", "global_image_token", "video_token")
_THINKING_TOKENS = ("<think>", "</think>")
_THINKING_SWITCH = "enable_thinking"
_DATE = datetime(2025, 1, 1)  # for templates that write today's, so that a prompt is the same on any day
_DATE_CALL = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")


class ChatPrompter(Prompter):
    def __init__(self, model: "Model") -> None:
        folder = model.weights["path"].path
        try:
            self.config = AutoConfig.from_pretrained(folder)
            self.processor = AutoProcessor.from_pretrained(folder)
        except (OSError, ValueError, ImportError) as error:
            raise InputError(f"{model.options.path}: {error}") from None
        if getattr(self.processor, "image_processor", None) is None:
            raise InputError(f"{model.options.path} is not an image-text model: it has no image processor")
        for switch in _TILING_SWITCHES:
            if not model.options.tiles and getattr(self.processor.image_processor, switch, False):
                setattr(self.processor.image_processor, switch, False)
        if model.options.max_pixels:
            _limit_pixels(self.processor.image_processor, model.options.max_pixels)
        context = getattr(self.config.get_text_config(), "max_position_embeddings", 2048)
        tokenizer = self.processor.tokenizer
        super().__init__(model, tokenizer.backend_tokenizer, context)
        self._template_options = self._options_for_template()
        self.is_asked_to_think = bool(self._template_options.get(_THINKING_SWITCH))
        self._thinking_ids = {self.tokenizer.token_to_id(name): name for name in _THINKING_TOKENS}
        self._inline = model.obstacle is None  # whether the fast engine knows how an image's tokens are laid out
        self._image_token = str(getattr(self.processor, "image_token", IMAGE))
        self._markup = self._image_markup()
        self._image_id = self.tokenizer.token_to_id(self._image_token)
        self._expansion = lru_cache(maxsize=None)(self._measure)
        self._start = tokenizer.decode(tokenizer("")["input_ids"][:1])

        source = GenerationConfig.from_pretrained(folder) if (folder / "generation_config.json").exists() else tokenizer
        ends = np.atleast_1d(tokenizer.eos_token_id if source.eos_token_id is None else source.eos_token_id).tolist()
        if self.processor.chat_template:
            exchange = self._chat([self.turn("user", "Q"), self.turn("assistant", "\u00a7")], False)
            ends += self._specials(exchange.rpartition("\u00a7")[2])[:1]
        if model.options.system:
            self._require_system_turn()
        self.stops = tuple(dict.fromkeys(ends))
        visual = self._markup + "".join(str(getattr(self.processor, name, None) or "") for name in _VISUAL_TOKENS)
        self.banned = tuple(dict.fromkeys(self._specials(visual)))

    def _options_for_template(self) -> dict[str, Any]:
        template = self.processor.chat_template or ""
        template = template["default"] if isinstance(template, dict) else template
        for name in self.options.chat_options:
            if name not in template:
                raise InputError(f"chat_options.{name}: the chat template of {self.options.path} has no such option")
        options = {_THINKING_SWITCH: False} if _THINKING_SWITCH in template else {}
        undated = _DATE_CALL.sub(lambda call: repr(_DATE.strftime(call[2])), template)
        if "strftime_now(" in undated:
            raise InputError(f"the chat template of {self.options.path} would change its prompts from day to day")
        return {**options, **self.options.chat_options, "chat_template": undated}

    def _require_system_turn(self) -> None:
        turns = [self.turn("system", "\u00a7"), self.turn("user", "Q")]
        if not self.processor.chat_template or "\u00a7" not in self._chat(turns, True):
            raise InputError(f"system: {self.options.path} has no system turn; use the dataset's `instruction`")

    def _chat(self, turns: list[dict[str, Any]], ask: bool) -> str:
        try:
            return self.processor.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=ask, **self._template_options
            )
        except TemplateError as error:
            raise InputError(f"the chat template of {self.options.path} refuses these turns: {error}") from None

    @cached_property
    def assistant_opening(self) -> str:
        """What the template writes between the user's last word and the model's first."""
        return self._chat([self.turn("user", "\u00a7")], True).rpartition("\u00a7")[2]

    @cached_property
    def _demonstration(self) -> str:
        turns = [self.turn("user", "\u00a4"), self.turn("assistant", "\u00a7"), self.turn("user", "\u00b6")]
        return self._chat(turns, False)

    @cached_property
    def between_turns(self) -> str:
        """What it writes between the model's last word and the user's next."""
        return self._demonstration.rpartition("\u00a7")[2].partition("\u00b6")[0]

    @cached_property
    def before_answer(self) -> str:
        """What a demonstration has after `assistant_opening`, such as a space."""
        opening = self._demonstration.rpartition("\u00a4")[2].partition("\u00a7")[0]
        return opening.removeprefix(self.assistant_opening) if opening.startswith(self.assistant_opening) else ""

    def decode(self, tokens: Sequence[int]) -> str:
        """Keeps the marks around thinking even where they are special tokens, so that it can be left out."""
        for place, token in enumerate(tokens):
            if token in self._thinking_ids and self._thinking_ids[token] in self._marks:
                return super().decode(tokens[:place]) + self._thinking_ids[token] + self.decode(tokens[place + 1 :])
        return super().decode(tokens)

    def _specials(self, text: str) -> list[int]:
        added = self.tokenizer.get_added_tokens_decoder()
        ids = self.tokenizer.encode(text, add_special_tokens=False).ids
        return [token for token in ids if token in added and added[token].content.strip()]

    def _image_markup(self) -> str:
        """What the chat template writes for an image."""
        if not self.processor.chat_template:
            return self._image_token
        shown, bare = (self._chat([self.turn("user", "Q", images)], False) for images in (1, 0))
        start = len(os.path.commonprefix([shown, bare]))
        end = len(os.path.commonprefix([shown[start:][::-1], bare[start:][::-1]]))
        return shown[start : len(shown) - end].strip() or self._image_token

    @staticmethod
    def turn(role: str, text: str, images: int = 0) -> dict[str, Any]:
        return {"role": role, "content": [*[{"type": "image"}] * images, {"type": "text", "text": text}]}

    def conversation(self, turns: list[dict[str, Any]]) -> str:
        """The text of a request: the turns, and the start of the assistant's next."""
        return self._chat(turns, True).replace(self._markup, IMAGE)

    def native(self, text: str) -> str:
        """The text that the processor takes, beginning with the start token if the tokenizer would add one."""
        text = text.replace(self._markup.replace(self._image_token, IMAGE), IMAGE).replace(IMAGE, self._markup)
        return text if text.startswith(self._start) else self._start + text

    def _measure(self, width: int, height: int) -> tuple[str, Any]:
        """What replaces the token of an image of this size, and its grid of patches where positions follow that."""
        image = Image.new("RGB", (width, height))
        options = {"return_text_replacement_offsets": True} if self._inline else {}
        output = self.processor(text=[self._markup], images=[[image]], add_special_tokens=False, **options)
        if not self._inline:  # only the length matters
            return self._image_token * (1 + len(output["input_ids"][0]) - len(self._specials(self._markup))), None
        grid = output["image_grid_thw"][0].tolist() if "image_grid_thw" in output else None
        return output["text_replacement_offsets"][0][0]["replacement"], grid

    def _layout(self, picture: Picture) -> tuple[str, Any]:
        constant = self.config.model_type in ("idefics3", "smolvlm") and not self.options.tiles
        try:
            return self._expansion(64, 64) if constant else self._expansion(picture.width, picture.height)
        except (ValueError, RuntimeError, ZeroDivisionError) as error:
            size = f"{picture.width} x {picture.height} pixels"
            raise InputError(f"{picture.path} ({size}) is refused by the model's processor: {error}") from None

    def expand(self, request: Request) -> list[str]:
        first, *rest = self.native(request.text).split(self._image_token)
        # A model that the fast engine does not know may mark images otherwise; their length counts all the same.
        rest += [""] * (len(request.images) - len(rest))
        return [first, *(self._layout(image)[0] + text for image, text in zip(request.images, rest, strict=True))]

    def locate(self, ids: Ints, request: Request) -> Tokens:
        images = np.full(len(ids), -1)
        keys = tuple(image.key for image in request.images)
        if not self._inline:
            return Tokens(ids, images, keys, request.max_new_tokens)
        layouts = [self._layout(image) for image in request.images]
        places = np.flatnonzero(ids == self._image_id)
        images[places] = np.repeat(np.arange(len(keys)), [text.count(self._image_token) for text, _ in layouts])
        if self.config.model_type != "qwen3_vl":
            return Tokens(ids, images, keys, request.max_new_tokens)
        merge = self.config.vision_config.spatial_merge_size
        shapes = [(1, grid[1] // merge, grid[2] // merge) for _, grid in layouts]
        return Tokens(ids, images, keys, request.max_new_tokens, grid=_grid_positions(images, shapes))


def _limit_pixels(image_processor: Any, most: int) -> None:
    """Qwen's processors hold their least and most pixels under the names of edges."""
    if not hasattr(image_processor, "merge_size"):
        raise InputError("max_pixels: this model's processor has no such limit; see `tiles`")
    least = min(most, image_processor.size["shortest_edge"])
    image_processor.size = type(image_processor.size)(shortest_edge=least, longest_edge=most)


def _grid_positions(images: Ints, shapes: list[tuple[int, int, int]]) -> Ints:
    """[3, length]: text counts up on all axes; an image spreads over rows and columns, and text resumes after it."""
    parts = []
    position = 0  # the next free one
    done = 0  # tokens that have theirs
    starts = np.searchsorted(np.maximum.accumulate(images), np.arange(len(shapes))).tolist()
    for start, shape in zip(starts, shapes, strict=True):
        parts.append(np.tile(position + np.arange(start - done), (3, 1)))
        position += start - done
        parts.append(position + np.indices(shape).reshape(3, -1))
        position += max(shape)
        done = start + int(np.prod(shape))
    parts.append(np.tile(position + np.arange(len(images) - done), (3, 1)))
    return np.concatenate(parts, axis=1)
