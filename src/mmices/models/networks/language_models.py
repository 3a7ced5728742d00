"""OpenFlamingo's three language models, read from their configs alone: MosaicGPT, GPT-NeoX and MPT."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from mmices.errors import InputError
from mmices.files import read_json


@dataclass(frozen=True)
class Naming:
    """What a language model's files call each of our modules."""

    embedding: str
    layers: str
    norm: str
    block: dict[str, str]
    head: str | None = None  # None where it is tied to the embedding


def _mosaic_naming(norms: str, up: str, down: str, final: str) -> Naming:
    block = {"attention_norm": f"{norms}_1", "mlp_norm": f"{norms}_2", "up": up, "down": down}
    attention = {"fused": "attn.Wqkv", "q_norm": "attn.q_ln", "k_norm": "attn.k_ln", "out": "attn.out_proj"}
    return Naming("transformer.wte", "transformer.blocks", f"transformer.{final}", block | attention)


NAMINGS = {
    "mosaic_gpt": _mosaic_naming("ln", "mlp.mlp_up", "mlp.mlp_down", "ln_f"),
    "mpt": _mosaic_naming("norm", "ffn.up_proj", "ffn.down_proj", "norm_f"),
    "gpt_neox": Naming(
        "gpt_neox.embed_in",
        "gpt_neox.layers",
        "gpt_neox.final_layer_norm",
        {
            "attention_norm": "input_layernorm",
            "fused": "attention.query_key_value",
            "out": "attention.dense",
            "mlp_norm": "post_attention_layernorm",
            "up": "mlp.dense_h_to_4h",
            "down": "mlp.dense_4h_to_h",
        },
        "embed_out",
    ),
}

# Options that would change the arithmetic: the one value implemented, and the value when a config omits the key.
_NEOX_OPTIONS = {
    "rotary_pct": (1, 0.25),
    "use_parallel_residual": (False, True),
    "hidden_act": ("gelu", "gelu"),
    "rope_scaling": (None, None),
}
_MOSAIC_OPTIONS = {
    "alibi": (True, False),
    "no_bias": (True, False),
    "prefix_lm": (False, False),
    "attn_type": ("multihead_attention",) * 2,
    "embedding_fraction": (1, 1),
    **dict.fromkeys(("clip_qkv", "attn_clip_qkv", "softmax_scale", "logit_scale"), (None, None)),
}


@dataclass(frozen=True)
class Architecture:
    kind: str
    width: int
    layers: int
    heads: int
    inner: int
    vocabulary: int
    epsilon: float = 1e-5
    rotary_base: float | None = None
    alibi_max: float | None = None
    qk_norm: bool = False

    @property
    def naming(self) -> Naming:
        return NAMINGS[self.kind]

    def slopes(self) -> Tensor | None:
        """ALiBi's slope for each head."""
        if self.alibi_max is None:
            return None
        count = 2 ** math.ceil(math.log2(self.heads))
        slopes = 2 ** -(torch.arange(1, count + 1) * self.alibi_max / count)
        return slopes if count == self.heads else torch.cat([slopes[1::2], slopes[::2]])[: self.heads]


def read_architecture(folder: Path) -> Architecture:
    path = folder / "config.json"
    config: dict[str, Any] = read_json(path)
    config |= config.get("attn_config", {})
    if (kind := config.get("model_type")) not in NAMINGS:
        raise InputError(f"{path}: OpenFlamingo's language model is one of {', '.join(NAMINGS)}, not '{kind}'")
    for key, (supported, default) in (_NEOX_OPTIONS if kind == "gpt_neox" else _MOSAIC_OPTIONS).items():
        if config.get(key, default) != supported:
            raise InputError(
                f"{path}: {key} is {config.get(key, default)}, but OpenFlamingo's language models have {supported}"
            )
    try:
        if kind == "gpt_neox":
            keys = (
                "hidden_size",
                "num_hidden_layers",
                "num_attention_heads",
                "intermediate_size",
                "vocab_size",
                "layer_norm_eps",
            )
            return Architecture(kind, *(config[key] for key in (*keys, "rotary_emb_base")))
        return Architecture(
            kind,
            config["d_model"],
            config["n_layers"],
            config["n_heads"],
            int(config["d_model"] * config.get("expansion_ratio", config.get("mlp_ratio", 4))),
            config["vocab_size"],
            alibi_max=config.get("alibi_bias_max", 8),
            qk_norm=bool(config.get("attn_qk_ln") or config.get("qk_ln")),
        )
    except KeyError as error:
        raise InputError(f"{path} lacks {error}") from None


class LanguageBlock(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        width = shape.width
        self.heads = shape.heads
        self.neox = shape.kind == "gpt_neox"

        def norm() -> nn.Module:
            return nn.LayerNorm(width, shape.epsilon, bias=self.neox)

        self.attention_norm = norm()
        self.mlp_norm = norm()
        self.q_norm, self.k_norm = (norm() if shape.qk_norm else nn.Identity() for _ in range(2))
        self.fused = nn.Linear(width, 3 * width, self.neox)
        self.out = nn.Linear(width, width, self.neox)
        self.up = nn.Linear(width, shape.inner, self.neox)
        self.down = nn.Linear(shape.inner, width, self.neox)

    def separate_heads(self) -> None:
        """GPT-NeoX stores q, k and v interleaved per head; reorder them once rather than at every step."""
        if self.neox:
            for parameter in (self.fused.weight, self.fused.bias):
                parameter.data = parameter.data.unflatten(0, (self.heads, 3, -1)).transpose(0, 1).flatten(0, 2)

    def qkv(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, values = self.fused(self.attention_norm(x)).chunk(3, dim=-1)
        return self.q_norm(queries), self.k_norm(keys), values  # MosaicGPT's norms span all heads

    def output(self, mixed: Tensor) -> Tensor:
        return self.out(mixed)

    def mlp(self, x: Tensor) -> Tensor:
        return self.down(gelu(self.up(self.mlp_norm(x))))
