"""IDEFICS: Hugging Face's reproduction of Flamingo."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mmices.models.family import Family
from mmices.models.text.plain_format import PlainFormat
from mmices.options.base import Location
from mmices.options.models import FlamingoOptions, Template

if TYPE_CHECKING:
    from mmices.models.text.idefics import IdeficsPrompter


class IdeficsOptions(FlamingoOptions):
    path: Location


BASE_TEMPLATES = {
    "vqa": Template(
        prefix="Instruction: provide an answer to the question. Use the image to answer.\n",
        example="Image:{image}Question: {question} Answer: {answer}\n",
    ),
    "caption": Template(example="Image:{image}Caption: {answer}\n"),
}
INSTRUCT_TEMPLATES = BASE_TEMPLATES | {
    "caption": Template(
        example="User:{image}Describe the image briefly.<end_of_utterance>\nAssistant: {answer}<end_of_utterance>\n"
    )
}


def _format(prompter: "IdeficsPrompter", task: str) -> PlainFormat:
    return PlainFormat(prompter, task, INSTRUCT_TEMPLATES if prompter.is_instruct else BASE_TEMPLATES)


def _parts(options: IdeficsOptions) -> tuple[str, str, str]:
    if options.path.startswith("HuggingFaceM4/idefics-9b"):
        return options.path, "OpenCLIP ViT-H/14", "LLaMA-7B"
    return options.path, "included", "included"


def _image_values(options: IdeficsOptions, files: Mapping[str, Any], shape: tuple[int, int]) -> int:
    config = files["config.json"]
    latents = config.get("perceiver_config", {}).get("resampler_n_latents", 64)
    return latents * config.get("vision_config", {}).get("embed_dim", 1280)


FAMILY = Family(
    name="idefics",
    options=IdeficsOptions,
    backends={"fast": "fast", "reference": "transformers"},
    weights={"path": "folder"},
    prompter="mmices.models.text.idefics:IdeficsPrompter",
    network="mmices.models.networks.idefics:IdeficsNetwork",
    format=_format,
    in_paper=True,
    libraries=("transformers",),
    can_be_probed=True,
    parts=_parts,
    image_values=_image_values,
    size_files=(("path", "config.json"),),
)
