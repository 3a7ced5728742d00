"""OpenFlamingo: a checkpoint of cross-attention layers, between a language model and a CLIP tower."""

from collections.abc import Mapping
from typing import Any

from mmices.models.family import Family
from mmices.models.text.plain_format import PlainFormat
from mmices.options.base import Count, Location
from mmices.options.models import FlamingoOptions, Template


class OpenFlamingoOptions(FlamingoOptions):
    checkpoint: Location
    language_model: Location
    vision: Location = "ViT-L-14-quickgelu/openai"
    cross_attention_every: Count


TEMPLATES = {
    "vqa": Template(example="{image}Question:{question} Short answer:{answer}<|endofchunk|>\n"),
    "caption": Template(example="{image}Output:{answer}<|endofchunk|>\n"),
}


def _image_values(options: OpenFlamingoOptions, files: Mapping[str, Any], shape: tuple[int, int]) -> int:
    """The resampler's 64 latents, each as wide as the image tower."""
    return 64 * files["open_clip_config.json"].get("model_cfg", {}).get("vision_cfg", {}).get("width", 1024)


FAMILY = Family(
    name="open_flamingo",
    options=OpenFlamingoOptions,
    backends={"fast": "fast", "reference": "open_flamingo"},
    weights={"checkpoint": "checkpoint", "language_model": "folder", "vision": "clip"},
    prompter="mmices.models.text.open_flamingo:OpenFlamingoPrompter",
    network="mmices.models.networks.open_flamingo:OpenFlamingoNetwork",
    format=lambda prompter, task: PlainFormat(prompter, task, TEMPLATES),
    in_paper=True,
    libraries=("open_clip_torch",),
    can_be_probed=True,
    parts=lambda options: (options.checkpoint, options.vision, options.language_model),
    image_values=_image_values,
    size_files=(("vision", "open_clip_config.json"),),
)
