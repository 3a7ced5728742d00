"""Attention over two sets of keys, one after the other, through torch's own fused kernels."""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

Partial = tuple[Tensor, Tensor]  # attention over some keys [..., width], and the log of its softmax's denominator [...]


def partial_attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None) -> Partial:
    """All are [batch, heads, length, width]. These are the kernels behind SDPA, which keeps the denominator back."""
    operations = torch.ops.aten
    if queries.device.type == "cpu":
        return operations._scaled_dot_product_flash_attention_for_cpu(queries, keys, values, attn_mask=bias)
    if (
        bias is None
        and queries.is_cuda
        and queries.dtype != torch.float32
        and torch.cuda.get_device_capability() >= (8, 0)
    ):
        return operations._scaled_dot_product_flash_attention(queries, keys, values)[:2]
    bias = None if bias is None else bias.expand(*queries.shape[:3], -1)
    mixed, log_sum = operations._scaled_dot_product_efficient_attention(queries, keys, values, bias, True)[:2]
    return mixed, log_sum[..., : queries.shape[2]]  # which it pads


def joined(first: Partial, second: Partial) -> Tensor:
    """Attention over the keys of both."""
    share = (second[1] - first[1]).sigmoid()[..., None]
    return torch.lerp(first[0].float(), second[0].float(), share).to(first[0].dtype)


@cache
def can_join(width: int, dtype: torch.dtype, device: torch.device) -> bool:
    """The kernels are not torch's public interface, so they are tried against it on the device itself."""
    generator = torch.Generator().manual_seed(0)
    queries, keys, values = (torch.randn(2, 2, n, width, generator=generator).to(device, dtype) for n in (5, 53, 53))
    bias = torch.zeros(2, 1, 5, 16, dtype=dtype, device=device)
    bias[..., 3:] = -torch.inf
    expected = scaled_dot_product_attention(queries, keys[:, :, :40], values[:, :, :40])
    try:
        trunk = partial_attention(queries, keys[:, :, :37], values[:, :, :37])
        rest = partial_attention(queries, keys[:, :, 37:], values[:, :, 37:], bias)
        return torch.allclose(joined(trunk, rest), expected, rtol=0, atol=1e-4 if dtype == torch.float32 else 2e-2)
    except (RuntimeError, AttributeError):
        return False
