"""The text side of any image-text model in transformers."""

import os.path
import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import TemplateError
from transformers import AutoConfig, AutoProcessor, GenerationConfig

from mmices.engine.sequence import Ints, Tokens
from mmices.errors import InputError
from mmices.models.text.image_layout import ImageLayouts, Layout, grid_positions
from mmices.models.text.prompter import Prompter
from mmices.prompts.chat import Turn
from mmices.prompts.prompt import IMAGE, Request

if TYPE_CHECKING:
    from mmices.models.model import Model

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
        context = getattr(self.config.get_text_config(), "max_position_embeddings", 2048)
        tokenizer = self.processor.tokenizer
        super().__init__(model, tokenizer.backend_tokenizer, context)
        self._template_options = self._options_for_template()
        self.is_asked_to_think = bool(self._template_options.get(_THINKING_SWITCH))
        self._thinking_ids = {self.tokenizer.token_to_id(name): name for name in _THINKING_TOKENS}
        self._image_token = str(getattr(self.processor, "image_token", IMAGE))
        self._markup = self._image_markup()
        self.layouts = ImageLayouts(self.processor, self.config, model.options, self._markup, self._image_token)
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
        banned = self._specials(visual)
        placeholder = self.layouts.placeholder_id
        if placeholder is not None and placeholder < self.config.get_text_config().vocab_size:
            banned.append(placeholder)
        self.banned = tuple(dict.fromkeys(banned))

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

    def message(self, turn: Turn, keeps_places: bool) -> dict[str, Any]:
        """Some templates move a turn's images to its start. With `keeps_places` they are marked in the text instead."""
        if keeps_places:
            return self.turn(
                turn.role, "".join(self.plain(one) if isinstance(one, str) else IMAGE for one in turn.parts)
            )
        parts = [
            {"type": "text", "text": self.plain(one)} if isinstance(one, str) else {"type": "image"}
            for one in turn.parts
        ]
        return {"role": turn.role, "content": parts}

    def conversation(self, turns: list[dict[str, Any]]) -> str:
        """The text of a request: the turns, and the start of the assistant's next."""
        return self._chat(turns, True).replace(self._markup, IMAGE)

    def native(self, text: str) -> str:
        """The text that the processor takes, beginning with the start token if the tokenizer would add one."""
        text = text.replace(self._markup.replace(self._image_token, IMAGE), IMAGE).replace(IMAGE, self._markup)
        return text if text.startswith(self._start) else self._start + text

    def _layouts(self, request: Request) -> list[Layout]:
        return [self.layouts.of(picture, is_alone=len(request.images) == 1) for picture in request.images]

    def expand(self, request: Request) -> list[str]:
        first, *rest = self.native(request.text).split(self._image_token)
        # An unknown model may mark images otherwise; their length counts all the same.
        rest += [""] * (len(request.images) - len(rest))
        return [first, *self.layouts.joined(self._layouts(request), rest)]

    def locate(self, ids: Ints, request: Request) -> Tokens:
        images = np.full(len(ids), -1)
        keys = tuple(image.key for image in request.images)
        layouts = self._layouts(request)
        grid = None
        if layouts and layouts[0].features:
            owners = np.repeat(np.arange(len(keys)), [layout.features for layout in layouts])
            images[ids == self.layouts.placeholder_id] = owners
        if shapes := [layout.shape for layout in layouts if layout.shape]:
            grid = grid_positions(images, shapes)
        return Tokens(ids, images, keys, request.max_new_tokens, grid=grid)
