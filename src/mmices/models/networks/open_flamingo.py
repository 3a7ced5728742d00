"""OpenFlamingo from its published layout: a checkpoint, a language model's folder and an open_clip tower."""

import re
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from mmices.engine.attention import Geometry
from mmices.engine.decoder import Decoder, rotary
from mmices.engine.fusion import CrossAttention
from mmices.errors import InputError
from mmices.features.clip import clip_settings, load_clip
from mmices.hardware import ready
from mmices.models.networks.flamingo_layers import GatedCrossBlock, Perceiver
from mmices.models.networks.language_models import NAMINGS, Architecture, LanguageBlock, read_architecture
from mmices.models.networks.network import ImageEncoder
from mmices.models.networks.tensors import Stored, catalogue, read_tensors, require_match, weight_shards

if TYPE_CHECKING:
    from mmices.models.model import Model

_STALE_BUFFER = re.compile(r"\.attention\.(bias|masked_bias|rotary_emb\.inv_freq)$")


class Skeleton(nn.Module):
    """Every tensor but the image tower's. Build it on the meta device."""

    def __init__(self, shape: Architecture, vocabulary: int, image_width: int, every: int) -> None:
        super().__init__()
        self.shape = shape
        self.perceiver = Perceiver(image_width)
        self.embedding = nn.Embedding(vocabulary, shape.width)
        self.blocks = nn.ModuleList(LanguageBlock(shape) for _ in range(shape.layers))
        self.cross = nn.ModuleDict(
            {str(layer): GatedCrossBlock(shape.width, image_width) for layer in range(every - 1, shape.layers, every)}
        )
        self.norm = nn.LayerNorm(shape.width, shape.epsilon, bias=shape.kind == "gpt_neox")
        self.head = nn.Linear(shape.width, vocabulary, bias=False)

    def published_name(self, own: str) -> tuple[str, str]:
        """Which file holds one of our tensors, 'checkpoint' or 'language_model', and under which name."""
        naming = self.shape.naming
        match own.split(".", 3):
            case ["perceiver", *_]:
                return "checkpoint", own
            case ["embedding" | "head" as part, kind]:
                return "checkpoint", f"lang_encoder.{(part == 'head' and naming.head) or naming.embedding}.{kind}"
            case ["cross", layer, *rest]:
                return "checkpoint", f"lang_encoder.{naming.layers}.{layer}.gated_cross_attn_layer.{'.'.join(rest)}"
            case ["blocks", layer, part, kind]:
                return "language_model", f"{naming.layers}.{layer}.{naming.block[part]}.{kind}"
        return "language_model", own.replace("norm", naming.norm, 1)


class OpenFlamingoNetwork:
    def __init__(self, model: "Model") -> None:
        self._options = model.options
        self._weights = model.weights
        self._vocabulary = model.prompter.tokenizer.get_vocab_size()
        self._shape = read_architecture(model.weights["language_model"].path)

    @cached_property
    def _checkpoint(self) -> dict[str, Stored]:
        """Under canonical names: no `module.` prefix, and cross-attention inside its layer."""
        inside = rf"lang_encoder.{self._shape.naming.layers}.\1.gated_cross_attn_layer."
        return {
            re.sub(r"^lang_encoder\.gated_cross_attn_layers\.(\d+)\.", inside, name.removeprefix("module.")): stored
            for name, stored in catalogue([self._weights["checkpoint"].path]).items()
        }

    @cached_property
    def _image_width(self) -> int:
        return clip_settings(self._weights["vision"])[0]["vision_cfg"].get("width", 768)

    def _skeleton(self) -> Skeleton:
        with torch.device("meta"):
            return Skeleton(self._shape, self._vocabulary, self._image_width, self._options.cross_attention_every)

    @cached_property
    def _sources(self) -> dict[str, Stored]:
        """Where each of our tensors is stored. The original loads non-strictly; here nothing may be left over."""
        options = self._options
        naming = self._shape.naming
        skeleton = self._skeleton()
        files = {
            "checkpoint": self._checkpoint,
            "language_model": catalogue(weight_shards(self._weights["language_model"].path)),
        }
        if any(
            f"lang_encoder.{other.embedding}.weight" in self._checkpoint
            for other in NAMINGS.values()
            if other.embedding != naming.embedding
        ):
            raise InputError(
                f"{options.checkpoint} was not trained on {options.language_model}, a {self._shape.kind} language model"
            )
        expected: dict[str, dict[str, tuple[int, ...]]] = {role: {} for role in files}
        places = {}
        for own, tensor in skeleton.state_dict().items():
            role, name = skeleton.published_name(own)
            shape = tuple(tensor.shape)
            if own == "head.weight" and naming.head and name not in files[role]:  # the language model's own, cut
                role = "language_model"
                name = f"{naming.head}.weight"
                shape = (self._shape.vocabulary, self._shape.width)
            expected[role][name] = shape
            places[own] = (role, name)
        replaced = {f"{name}.weight" for name in (naming.embedding, naming.head or "lm_head")}
        hints = {
            "language_model": " its own config.json",
            "checkpoint": f" the language model {options.language_model}, the image tower {options.vision} "
            f"and cross_attention_every: {options.cross_attention_every}",
        }
        for role, hint in hints.items():
            found = files[role]
            wanted = expected[role]
            require_match(
                getattr(options, role),
                missing=wanted.keys() - found.keys(),
                extra=(name for name in found.keys() - wanted.keys() - replaced if not _STALE_BUFFER.search(name)),
                misshapen=(
                    (name, found[name].shape, wanted[name])
                    for name in wanted.keys() & found.keys()
                    if found[name].shape != wanted[name]
                ),
                hint=hint,
                ignored=options.ignore_tensors or (),
            )
        return {own: files[role][name] for own, (role, name) in places.items()}

    def check(self) -> None:
        assert self._sources

    def _load(self, perceiver: bool, dtype: torch.dtype, device: torch.device) -> Skeleton:
        skeleton = self._skeleton()
        wanted = {own: stored for own, stored in self._sources.items() if own.startswith("perceiver.") == perceiver}
        for own, tensor in read_tensors(wanted, dtype, device):
            owner, _, kind = own.rpartition(".")
            kept = tensor[: self._vocabulary] if own == "head.weight" else tensor
            setattr(skeleton.get_submodule(owner), kind, nn.Parameter(kept, requires_grad=False))
        return skeleton

    def image_encoder(self, dtype: torch.dtype, device: torch.device) -> ImageEncoder:
        tower, preprocess = load_clip(self._weights["vision"])
        # The checkpoints were trained on patches from before the tower's last norm; open_clip now gives them after.
        tower.output_tokens = True
        tower.final_ln_after_pool = True
        tower = ready(tower.to(dtype), device)
        perceiver = ready(self._load(True, dtype, device).perceiver, device)

        def encode(pixels: list[Tensor]) -> list[Tensor]:
            return list(perceiver(tower(torch.stack(pixels).to(device, dtype))[1]).cpu())

        return ImageEncoder(preprocess, encode)

    def decoder(self, dtype: torch.dtype, device: torch.device) -> Decoder:
        shape = self._shape
        parts = self._load(False, dtype, device)
        del parts.perceiver
        blocks = [block for block in parts.blocks if isinstance(block, LanguageBlock)]
        cross = {int(layer): block for layer, block in parts.cross.items() if isinstance(block, GatedCrossBlock)}
        for block in blocks:
            block.separate_heads()
        parameters = sum(parameter.numel() for parameter in parts.parameters())
        ready(parts, device)
        slopes = shape.slopes()
        head_width = shape.width // shape.heads
        return Decoder(
            Geometry(
                shape.layers,
                shape.heads,
                shape.heads,
                head_width,
                dtype,
                device,
                None if slopes is None else slopes.to(device),
            ),
            parts.embedding,
            blocks,
            nn.Sequential(parts.norm, parts.head),
            CrossAttention(cross),
            rotary(head_width, shape.rotary_base, dtype) if shape.rotary_base else None,
            parameters,
        )
