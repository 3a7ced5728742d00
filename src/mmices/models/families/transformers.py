"""Any image-text model in transformers: demonstrations are earlier turns of its own chat."""

from collections.abc import Mapping
from math import ceil
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, model_validator

from mmices.files import read_json
from mmices.models.family import Family, PromptFormat
from mmices.models.text.chat_format import ChatFormat
from mmices.models.text.plain_format import PlainFormat
from mmices.options.base import Count, Location, TaskName
from mmices.options.models import LocalOptions

if TYPE_CHECKING:
    from mmices.models.model import Model
    from mmices.models.text.chat import ChatPrompter

# The model types that the fast engine runs, each with the decoder that it has unless its config names another.
_FAST_MODELS = {"idefics3": "llama", "smolvlm": "llama", "llava": "llama", "qwen3_vl": "qwen3_vl_text"}
_FAST_DECODERS = {"llama", "mistral", "qwen2", "qwen3", "qwen3_vl_text"}


# The config's values arrive as text, and a template would take "false" for true.
_ChatOption = Annotated[StrictBool | int | float | bool | str, Field(union_mode="left_to_right")]


class TransformersOptions(LocalOptions):
    path: Location
    beams: Annotated[int, Field(ge=1, le=16)] = 1
    instruction: dict[TaskName, str] = Field(default_factory=dict)
    system: str | None = None
    turns: Literal["many", "one"] | None = None  # by default the dataset's
    chat_options: dict[str, _ChatOption] = Field(default_factory=dict)
    tiles: bool = False
    max_pixels: Count | None = None

    @model_validator(mode="after")
    def _chat_or_template(self) -> Self:
        of_chat = {"system": self.system, "turns": self.turns == "one", "chat_options": self.chat_options}
        of_chat |= {f"instruction.{task}": True for task in self.instruction.keys() & self.template.keys()}
        for key, is_set in of_chat.items():
            if is_set and self.template:
                raise ValueError(f"{key} belongs to the chat, which `template` replaces; put its text in the template")
        return self


def _format(prompter: "ChatPrompter", task: str) -> PromptFormat:
    return PlainFormat(prompter, task, {}) if prompter.options.template_for(task) else ChatFormat(prompter, task)


def _obstacle(model: "Model") -> str | None:
    config = read_json(model.weights["path"].path / "config.json")
    kind = config.get("model_type")
    if kind not in _FAST_MODELS:
        return f"model type '{kind}'"
    text = config.get("text_config", {})
    decoder = text.get("model_type", _FAST_MODELS[kind])
    if decoder not in _FAST_DECODERS:
        return f"language model '{decoder}'"
    if text.get("use_sliding_window", True) and text.get("sliding_window", 4096 if decoder == "mistral" else None):
        return "sliding-window attention"
    rope = text.get("rope_parameters") or text.get("rope_scaling") or {}
    if rope.get("rope_type", rope.get("type")) in ("dynamic", "longrope"):
        return "rotary frequencies that depend on the prompt's length"
    if kind == "llava" and config.get("vision_config", {}).get("model_type") == "pixtral":
        return "image tower 'pixtral'"
    return None


def _image_values(options: TransformersOptions, files: Mapping[str, Any], shape: tuple[int, int]) -> int:
    config = files["config.json"]
    if not config:
        return 64 * 576 if (options.billions or 8) < 1 else 256 * 2048
    vision = config.get("vision_config", {})
    width = config.get("text_config", {}).get("hidden_size", 4096)
    processor = files["processor_config.json"].get("image_processor") or files["preprocessor_config.json"]
    limits = processor.get("size", {})
    patch = vision.get("patch_size", 14)
    if config.get("model_type") == "qwen3_vl":  # its limits are in pixels, and features come from several depths
        pixels = max(shape[0] * shape[1], limits.get("shortest_edge", 0))
        pixels = min(pixels, options.max_pixels or limits.get("longest_edge", pixels))
        depths = 1 + len(vision.get("deepstack_visual_indexes", ()))
        return pixels * width * depths // (patch * vision.get("spatial_merge_size", 2)) ** 2
    side = vision.get("image_size", 336)
    tiles = 1
    if options.tiles and "longest_edge" in limits:  # and the whole picture once more
        across = ceil(limits["longest_edge"] / side)
        tiles += across * ceil(across * min(shape) / max(shape))
    return tiles * (side // patch // config.get("scale_factor", 1)) ** 2 * width


FAMILY = Family(
    name="transformers",
    options=TransformersOptions,
    backends={"fast": "fast", "reference": "transformers"},
    weights={"path": "folder"},
    prompter="mmices.models.text.chat:ChatPrompter",
    network="mmices.models.networks.decoder_only:DecoderOnlyNetwork",
    format=_format,
    libraries=("transformers",),
    obstacle=_obstacle,
    parts=lambda options: (options.path, "included", "included"),
    image_tokens=256,
    image_values=_image_values,
    size_files=(("path", "config.json"), ("path", "preprocessor_config.json"), ("path", "processor_config.json")),
)
