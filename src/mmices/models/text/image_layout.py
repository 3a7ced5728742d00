"""What a model's processor writes in place of an image, measured on blank ones."""

import re
import threading
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from mmices.engine.sequence import Ints
from mmices.errors import InputError
from mmices.picture import Picture

_TILING_SWITCHES = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan")
_ONE_SIZE = ("idefics2", "idefics3", "smolvlm")  # without tiles, these give every image as many tokens


class Layout(NamedTuple):
    text: str
    features: int  # the tokens in it that features replace; 0 if that is not known
    shape: tuple[int, int, int] | None = None  # of those, where positions have three axes


class ImageLayouts:
    def __init__(self, processor: Any, config: Any, options: Any, markup: str, token: str) -> None:
        """`markup` is what the chat template writes for an image, and `token` the part that the processor replaces."""
        self._processor = processor
        self._config = config
        self._markup = markup
        self._token = token
        self._has_one_size = config.model_type in _ONE_SIZE and not options.tiles
        self._lock = threading.Lock()  # a processor changes its tokenizer's settings as it is called
        self._measured = lru_cache(maxsize=None)(self._measure)
        self.placeholder_id = getattr(config, "image_token_id", None)

        images = processor.image_processor
        # InternVL's processor has a default of its own, which overrides its image processor's.
        self.processor_options = {"crop_to_patches": options.tiles} if hasattr(images, "crop_to_patches") else {}
        for switch in _TILING_SWITCHES:
            if not options.tiles and getattr(images, switch, False):
                setattr(images, switch, False)
        if options.max_pixels:
            _limit_pixels(images, options.max_pixels)

    def of(self, picture: Picture, is_alone: bool = False) -> Layout:
        try:
            return self.for_size(picture.width, picture.height, is_alone)
        except (ValueError, RuntimeError, ZeroDivisionError) as error:
            size = f"{picture.width} x {picture.height} pixels"
            raise InputError(f"{picture.path} ({size}) is refused by the model's processor: {error}") from None

    def for_size(self, width: int, height: int, is_alone: bool = False) -> Layout:
        if self._has_one_size:
            return self._measured(64, 64, 1)
        return self._measured(width, height, 2 if self.tiles_only_alone and not is_alone else 1)

    @cached_property
    def tiles_only_alone(self) -> bool:
        """Whether an image is shown otherwise if it is the only one in its prompt, as in LLaVA-OneVision."""
        return "batch_num_images" in self._processor.image_processor([[Image.new("RGB", (64, 64))]])

    def _measure(self, width: int, height: int, copies: int) -> Layout:
        with self._lock:
            output = self._processor(
                text=[self._markup * copies],
                images=[[Image.new("RGB", (width, height))] * copies],
                add_special_tokens=False,
                return_text_replacement_offsets=True,
                **self.processor_options,
            )
            ids = list(output["input_ids"][0])
            tokenizer = self._processor.tokenizer
            if "text_replacement_offsets" in output and output["text_replacement_offsets"][0]:
                text = output["text_replacement_offsets"][0][0]["replacement"]
            elif self._config.model_type == "idefics2":
                text = "".join(tokenizer.convert_ids_to_tokens(ids))
            else:  # only the length can be known
                return Layout(self._token * (1 + len(ids) - len(tokenizer.tokenize(self._markup))), 0)
        return Layout(text, ids.count(self.placeholder_id) // copies, self._shape(output))

    def _shape(self, output: Any) -> tuple[int, int, int] | None:
        rope = getattr(self._config.get_text_config(), "rope_parameters", None) or {}
        if "image_grid_thw" not in output or not (
            "mrope_section" in rope or self._config.model_type.startswith("qwen")
        ):
            return None
        _, rows, columns = map(int, output["image_grid_thw"][0])
        merge = self._config.vision_config.spatial_merge_size
        return 1, rows // merge, columns // merge

    def joined(self, layouts: list[Layout], texts: list[str]) -> list[str]:
        """Each image's tokens with the text that follows it."""
        if self._config.model_type != "idefics2":
            return [layout.text + text for layout, text in zip(layouts, texts, strict=True)]
        # Adjacent images share the boundary between them, and a word after a boundary gets a space.
        boundary = self._processor.fake_image_token
        pieces = [
            layout.text + (" " if re.match(r"[^\s<]", text) else "") + text
            for layout, text in zip(layouts, texts, strict=True)
        ]
        return [*(piece.removesuffix(boundary) for piece in pieces[:-1]), *pieces[-1:]]


def _limit_pixels(image_processor: Any, most: int) -> None:
    """Qwen's processors hold their least and most pixels under the names of edges."""
    if not hasattr(image_processor, "merge_size"):
        raise InputError("max_pixels: this model's processor has no such limit; see `tiles`")
    least = min(most, image_processor.size["shortest_edge"])
    image_processor.size = type(image_processor.size)(shortest_edge=least, longest_edge=most)


def grid_positions(images: Ints, shapes: list[tuple[int, int, int]]) -> Ints:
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
