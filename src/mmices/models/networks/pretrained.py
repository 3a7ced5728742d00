"""Loading a model through transformers, strictly, and running its Llama-like layers on the fast engine."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import AutoModelForImageTextToText
from transformers.utils import logging

from mmices.engine.attention import Geometry
from mmices.engine.decoder import Decoder, Fusion
from mmices.errors import InputError
from mmices.hardware import ready
from mmices.models.networks.tensors import require_match, stored_dtype

if TYPE_CHECKING:
    from mmices.models.model import Model


def load_pretrained(owner: "Model", dtype: torch.dtype | None) -> Any:
    """On the CPU. With no dtype the tensors stay as they are stored, mapped and unread: enough to check them."""
    folder = owner.weights["path"].path
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        model, report = AutoModelForImageTextToText.from_pretrained(
            folder,
            dtype=dtype or stored_dtype(folder),
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            weights_only=True,
            trust_remote_code=False,
            use_kernels=False,  # or transformers would download code, chosen for the CPU that the weights pass through
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(f"{folder}: {str(error).splitlines()[0]}") from None
    misshapen = [(name, tuple(found), tuple(expected)) for name, found, expected in report["mismatched_keys"]]
    ignored = owner.options.ignore_tensors or ()
    require_match(folder, report["missing_keys"], report["unexpected_keys"], misshapen, " its own config.json", ignored)
    return model.eval()


class LlamaBlock:
    """A layer of Llama, Mistral, Qwen or IDEFICS."""

    def __init__(self, layer: Any) -> None:
        self._layer = layer
        self._attention = layer.self_attn

    def qkv(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        attention = self._attention
        normed = self._layer.input_layernorm(x)
        queries = attention.q_proj(normed)
        keys = attention.k_proj(normed)
        if hasattr(attention, "q_norm"):
            queries = attention.q_norm(queries.unflatten(1, (-1, attention.head_dim))).flatten(1)
            keys = attention.k_norm(keys.unflatten(1, (-1, attention.head_dim))).flatten(1)
        return queries, keys, attention.v_proj(normed)

    def output(self, mixed: Tensor) -> Tensor:
        return self._attention.o_proj(mixed)

    def mlp(self, x: Tensor) -> Tensor:
        return self._layer.mlp(self._layer.post_attention_layernorm(x))


def llama_decoder(
    text: Any,
    head: nn.Module,
    fuse: Fusion,
    rotation: Callable[[Tensor], tuple[Tensor, Tensor]],
    device: torch.device,
    also: Sequence[nn.Module] = (),
) -> Decoder:
    """`text` has embed_tokens, layers and norm. `also` lists the modules that `fuse` and `rotation` use."""
    config = text.config
    dtype = text.norm.weight.dtype
    heads = config.num_attention_heads
    key_heads = getattr(config, "num_key_value_heads", heads)
    window = config.sliding_window if config.model_type == "mistral" else None
    geometry = Geometry(
        len(text.layers), heads, key_heads, text.layers[0].self_attn.head_dim, dtype, device, None, window
    )
    final = nn.Sequential(text.norm, head)
    modules = nn.ModuleList([text.embed_tokens, text.layers, final, *also])
    parameters = sum(parameter.numel() for parameter in modules.parameters())
    ready(modules, device)
    return Decoder(
        geometry, text.embed_tokens, [LlamaBlock(layer) for layer in text.layers], final, fuse, rotation, parameters
    )
