"""The layers that OpenFlamingo adds to a language model. Attribute names are those of its checkpoints."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

HEADS = 8
HEAD_WIDTH = 64
LATENTS = 64
PERCEIVER_DEPTH = 6
_INNER = HEADS * HEAD_WIDTH


def _feed_forward(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 4 * width, False), nn.GELU(), nn.Linear(4 * width, width, False)
    )


def _attention(width: int, source_width: int, *norms: str) -> nn.ModuleDict:
    projections = {"to_q": (width, _INNER), "to_kv": (source_width, 2 * _INNER), "to_out": (_INNER, width)}
    layers: dict[str, nn.Module] = {name: nn.Linear(*shape, bias=False) for name, shape in projections.items()}
    return nn.ModuleDict(layers | {name: nn.LayerNorm(width) for name in norms})


def _heads(x: Tensor) -> Tensor:
    return x.unflatten(-1, (HEADS, HEAD_WIDTH))


class Perceiver(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.latents = nn.Parameter(torch.empty(LATENTS, width))
        self.layers = nn.ModuleList(
            nn.ModuleList([_attention(width, width, "norm_media", "norm_latents"), _feed_forward(width)])
            for _ in range(PERCEIVER_DEPTH)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, patches: Tensor) -> Tensor:
        """[images, patches, width] to [images, latents, width]."""
        latents = self.latents.expand(len(patches), -1, -1)
        for layer in self.layers:
            attention, feed_forward = layer.children()
            normed = attention.get_submodule("norm_latents")(latents)
            sources = torch.cat([attention.get_submodule("norm_media")(patches), normed], dim=1)
            parts = attention.get_submodule("to_q")(normed), *attention.get_submodule("to_kv")(sources).chunk(2, dim=-1)
            queries, keys, values = (_heads(part).transpose(1, 2) for part in parts)
            mixed = scaled_dot_product_attention(queries, keys, values)
            latents = latents + attention.get_submodule("to_out")(mixed.transpose(1, 2).flatten(2))
            latents = latents + feed_forward(latents)
        return self.norm(latents)


class GatedCrossBlock(nn.Module):
    def __init__(self, width: int, image_width: int) -> None:
        super().__init__()
        self.attn = _attention(width, image_width, "norm")
        self.ff = _feed_forward(width)
        self.attn_gate = nn.Parameter(torch.empty(1))
        self.ff_gate = nn.Parameter(torch.empty(1))

    def query(self, x: Tensor) -> Tensor:
        return _heads(self.attn["to_q"](self.attn["norm"](x)))

    def keys_values(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = self.attn["to_kv"](latents).chunk(2, dim=-1)
        return _heads(keys), _heads(values)

    def output(self, mixed: Tensor) -> Tensor:
        return self.attn["to_out"](mixed).mul_(self.attn_gate.tanh())

    def mlp(self, x: Tensor) -> Tensor:
        return self.ff(x).mul_(self.ff_gate.tanh())
