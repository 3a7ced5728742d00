"""Any image-text model in transformers: demonstrations are earlier turns of its own chat."""

from typing import TYPE_CHECKING

from pydantic import Field

from mmices.errors import InputError
from mmices.files import read_json
from mmices.models.family import Family
from mmices.models.text.templates import fill_template
from mmices.options.base import Location, TaskName
from mmices.options.models import LocalOptions
from mmices.prompts.prompt import Prompt
from mmices.tasks import TASKS

if TYPE_CHECKING:
    from mmices.models.model import Model
    from mmices.models.text.chat import ChatPrompter

# The model types that the fast engine runs, each with the decoder that it has unless its config names another.
_FAST_MODELS = {"idefics3": "llama", "smolvlm": "llama", "llava": "llama", "qwen3_vl": "qwen3_vl_text"}
_FAST_DECODERS = {"llama", "mistral", "qwen2", "qwen3", "qwen3_vl_text"}


class TransformersOptions(LocalOptions):
    path: Location
    instruction: dict[TaskName, str] = Field(default_factory=dict)
    tiles: bool = False


def _render(prompter: "ChatPrompter", prompt: Prompt) -> str:
    options = prompter.options
    if prompt.task in options.template:
        return fill_template(prompter, prompt, {})
    if not prompter.processor.chat_template:
        raise InputError(f"{options.path} has no chat template; give the model a `template` for {prompt.task}")
    instruction = options.instruction.get(prompt.task, TASKS[prompt.task].instruction)
    turns = []
    for example in (*prompt.demonstrations, prompt.query):
        question = "\n".join(filter(None, [example.question, instruction]))
        turns.append(prompter.turn("user", prompter.plain(question), len(example.images)))
        turns.append(prompter.turn("assistant", prompter.plain(example.answer)))
    return prompter.conversation(turns[:-1])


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


FAMILY = Family(
    name="transformers",
    options=TransformersOptions,
    backends={"fast": "fast", "reference": "transformers"},
    weights={"path": "folder"},
    prompter="mmices.models.text.chat:ChatPrompter",
    network="mmices.models.networks.decoder_only:DecoderOnlyNetwork",
    render=_render,
    libraries=("transformers",),
    obstacle=_obstacle,
    parts=lambda options: (options.path, "included", "included"),
    image_tokens=256,
    image_values=lambda billions: 256 * 2048 if billions > 1 else 64 * 576,
)
