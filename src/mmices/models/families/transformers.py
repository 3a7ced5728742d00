"""Any image-text model in transformers: demonstrations are earlier turns of its own chat."""

from collections.abc import Mapping
from math import ceil
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mmices.files import read_json
from mmices.models.family import Family, PromptFormat
from mmices.models.text.chat_format import ChatFormat
from mmices.models.text.plain_format import PlainFormat
from mmices.options.base import Location, Values
from mmices.options.models import ChatOptions, LocalOptions

if TYPE_CHECKING:
    from mmices.models.model import Model
    from mmices.models.text.chat import ChatPrompter

# The model types that the fast engine runs, each with the decoder that it has unless its config names another.
_FAST_MODELS = {
    "idefics2": "mistral",
    "idefics3": "llama",
    "smolvlm": "llama",
    "llava": "llama",
    "qwen2_vl": "qwen2_vl_text",
    "qwen2_5_vl": "qwen2_5_vl_text",
    "qwen3_vl": "qwen3_vl_text",
}
_FAST_DECODERS = {*_FAST_MODELS.values(), "qwen2", "qwen3"}
# Known to attend both ways, so that their jobs are sized for it. The general engine finds any other by trying it.
_NOT_CAUSAL = ("paligemma", "molmo2")


class TransformersOptions(LocalOptions, ChatOptions):
    path: Location
    engine: Literal["fast", "general", "reference"] = "fast"  # type: ignore[assignment]
    beams: Annotated[int, Field(ge=1, le=16)] = 1
    chat_options: Values = Field(default_factory=dict)
    tiles: bool = False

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


def _obstacle(model: "Model", engine: str) -> str | None:
    if engine == "reference":
        return None
    config = read_json(model.weights["path"].path / "config.json")
    kind = config.get("model_type")
    text = config.get("text_config") or {**config, "model_type": None}  # Qwen2-VL's published config is flat
    rope = text.get("rope_parameters") or text.get("rope_scaling") or {}
    if rope.get("rope_type", rope.get("type")) in ("dynamic", "longrope") and not _grows_only_past_context(
        model, text, rope
    ):
        return "rotary frequencies that depend on the prompt's length"
    if kind in _NOT_CAUSAL or config.get("is_encoder_decoder") or (engine == "fast" and kind not in _FAST_MODELS):
        return f"model type '{kind}'"
    if engine == "general":
        return None

    decoder = text.get("model_type") or _FAST_MODELS[kind]
    if decoder not in _FAST_DECODERS | {kind}:
        return f"language model '{decoder}'"
    if text.get("use_sliding_window") and text.get("sliding_window"):
        return "windows in only some layers"
    if kind == "llava" and config.get("vision_config", {}).get("model_type") == "pixtral":
        return "image tower 'pixtral'"
    return None


def _grows_only_past_context(model: "Model", text: Mapping[str, Any], rope: Mapping[str, Any]) -> bool:
    """`dynamic` frequencies, which InternVL3 has, are fixed up to a length that no prompt may pass by default."""
    is_dynamic = rope.get("rope_type", rope.get("type")) == "dynamic"
    return is_dynamic and (model.options.context or 0) <= text.get("max_position_embeddings", 0)


def _image_values(options: TransformersOptions, files: Mapping[str, Any], shape: tuple[int, int]) -> int:
    config = files["config.json"]
    if not config:
        return 64 * 576 if (options.billions or 8) < 1 else 256 * 2048
    vision = config.get("vision_config", {})
    width = (config.get("text_config") or config).get("hidden_size", 4096)
    processor = files["processor_config.json"].get("image_processor") or files["preprocessor_config.json"]
    limits = processor.get("size", {})
    patch = vision.get("patch_size", 14)
    if "spatial_merge_size" in vision:  # Qwen's limits are in pixels, and features may come from several depths
        pixels = max(shape[0] * shape[1], limits.get("shortest_edge", 0))
        pixels = min(pixels, options.max_pixels or limits.get("longest_edge", pixels))
        depths = 1 + len(vision.get("deepstack_visual_indexes", ()))
        return pixels * width * depths // (patch * vision.get("spatial_merge_size", 2)) ** 2
    fixed = (
        config.get("mm_tokens_per_image") or config.get("image_seq_length")
        if "llava" not in config["model_type"]
        else None
    )
    if config["model_type"] == "idefics2" or fixed:
        return (fixed or 64) * width
    side = vision.get("image_size", 336)
    tiles = 1
    if options.tiles and "longest_edge" in limits:  # and the whole picture once more
        across = ceil(limits["longest_edge"] / side)
        tiles += across * ceil(across * min(shape) / max(shape))
    return tiles * (side // patch // config.get("scale_factor", 1)) ** 2 * width


FAMILY = Family(
    name="transformers",
    options=TransformersOptions,
    backends={"fast": "fast", "general": "general", "reference": "transformers"},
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
