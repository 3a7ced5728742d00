"""Pairing a model's config with its family's prompter and network. Heavy libraries load only when needed."""

import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mmices.config.models import Idefics, NeuralModel, OpenFlamingo, Transformers
from mmices.download.weights import Kind, Weights, read_weights
from mmices.files import digest, read_json
from mmices.versions import library_versions

if TYPE_CHECKING:
    from mmices.models.networks.network import Network
    from mmices.models.text.prompter import Prompter

_FAST_MODELS = {"idefics3": "llama", "smolvlm": "llama", "llava": "llama", "qwen3_vl": "qwen3_vl_text"}
_FAST_DECODERS = {"llama", "mistral", "qwen2", "qwen3", "qwen3_vl_text"}


def parts(model: NeuralModel) -> dict[str, tuple[str, Kind]]:
    """Each set of weights that a model is made of: its location, and how to resolve that."""
    if isinstance(model, OpenFlamingo):
        return {
            "checkpoint": (model.checkpoint, "checkpoint"),
            "language_model": (model.language_model, "folder"),
            "vision": (model.vision, "clip"),
        }
    return {"path": (model.path, "folder")}


def libraries(model: NeuralModel) -> dict[str, str]:
    """The version of the library that defines a part of the model, since an upgrade can change what it computes."""
    return library_versions("open_clip_torch" if isinstance(model, OpenFlamingo) else "transformers")


class Family:
    """A model whose weights are on disk."""

    def __init__(self, model: NeuralModel, weights: Mapping[str, Weights]) -> None:
        self.model, self.weights = model, weights

    @classmethod
    def from_records(cls, model: NeuralModel, records: Mapping[str, Path]) -> "Family":
        return cls(model, {role: read_weights(record) for role, record in records.items()})

    @property
    def digest(self) -> str:
        return digest({role: weights.digest for role, weights in self.weights.items()})

    @cached_property
    def obstacle(self) -> str | None:
        """Why the fast engine cannot run this model, if it cannot."""
        if not isinstance(self.model, Transformers):
            return None
        config = read_json(self.weights["path"].path / "config.json")
        kind, text = config.get("model_type"), config.get("text_config", {})
        if kind not in _FAST_MODELS:
            return f"model type '{kind}'"
        if (decoder := text.get("model_type", _FAST_MODELS[kind])) not in _FAST_DECODERS:
            return f"language model '{decoder}'"
        if text.get("use_sliding_window", True) and text.get("sliding_window", 4096 if decoder == "mistral" else None):
            return "sliding-window attention"
        rope = text.get("rope_parameters") or text.get("rope_scaling") or {}
        if rope.get("rope_type", rope.get("type")) in ("dynamic", "longrope"):
            return "rotary frequencies that depend on the prompt's length"
        if kind == "llava" and config.get("vision_config", {}).get("model_type") == "pixtral":
            return "image tower 'pixtral'"
        return None

    @property
    def engine(self) -> str:
        return "reference" if self.obstacle else self.model.engine

    def announce_fallback(self) -> None:
        if self.engine != self.model.engine:
            print(f"The fast engine has no support for {self.obstacle}; using the reference engine.", file=sys.stderr)

    @cached_property
    def prompter(self) -> "Prompter":
        if isinstance(self.model, Transformers):
            from mmices.models.text.chat import ChatPrompter

            return ChatPrompter(self.model, self.weights["path"].path, inline=self.obstacle is None)
        from mmices.models.text.flamingo import IdeficsPrompter, OpenFlamingoPrompter

        if isinstance(self.model, Idefics):
            return IdeficsPrompter(self.model, self.weights["path"].path)
        return OpenFlamingoPrompter(self.model, self.weights["language_model"].path)

    @cached_property
    def network(self) -> "Network":
        if isinstance(self.model, OpenFlamingo):
            from mmices.models.networks.open_flamingo import OpenFlamingoNetwork

            return OpenFlamingoNetwork(self.model, self.weights, self.prompter.tokenizer.get_vocab_size())
        if isinstance(self.model, Idefics):
            from mmices.models.networks.idefics import IdeficsNetwork

            return IdeficsNetwork(self.weights["path"].path)
        from mmices.models.networks.decoder_only import DecoderOnlyNetwork
        from mmices.models.text.chat import ChatPrompter

        assert isinstance(self.prompter, ChatPrompter)
        return DecoderOnlyNetwork(self.weights["path"].path, self.prompter.processor)
