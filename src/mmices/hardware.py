"""Choosing the device, number format and matrix kernels from the machine."""

import ctypes
import os
import platform
import sys
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import psutil
import torch
from torch import Tensor, nn

from mmices.devices import DEVICE, processor_has, processor_has_bfloat16, processor_name, unusable_gpu, visible_gpus
from mmices.errors import InputError

# oneDNN keeps a kernel for each shape that it meets, and every batch brings new ones; 1,024 of them take gigabytes.
for _capacity in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_capacity, "64")

Item = TypeVar("Item")
Ready = TypeVar("Ready")


def best_device() -> torch.device:
    """A GPU that is there but cannot be used is an error: the processor would take a hundred times as long."""
    wanted = os.environ.get(DEVICE) or "auto"
    if wanted not in ("auto", "cpu", "cuda"):
        raise InputError(f"{DEVICE} is '{wanted}'; it may be cpu or cuda")
    if wanted == "cpu" or not (wanted == "cuda" or torch.cuda.is_available() or visible_gpus()):
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").add(1).item()  # a build may see a card and have no kernels for it
    except (RuntimeError, AssertionError) as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise InputError(unusable_gpu(torch.__version__, torch.version.cuda, reason)) from None
    torch.backends.cudnn.allow_tf32 = False  # or the image towers' float32 would have 10 bits of precision
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.enable_cudnn_sdp(False)  # it builds a plan for each shape, and every batch brings new ones
    sys.setswitchinterval(1e-4)  # or a thread that prepares work would hold up each kernel's launch for 5 ms
    return torch.device("cuda")


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where the hardware has it: emulated, it is many times slower than float32."""
    is_gpu = device.type == "cuda"
    native = torch.cuda.is_bf16_supported(including_emulation=False) if is_gpu else processor_has_bfloat16()
    if name == "bfloat16" and is_gpu and not native:
        raise InputError(
            f"the {device_name(device)} has no bfloat16, which the model's `dtype` names or has meant in this folder. "
            "Set `dtype: float16` or `dtype: float32` on the model, or choose another card."
        )
    if name == "auto":
        return torch.bfloat16 if native else torch.float32
    return getattr(torch, name)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{processor_name()}, {torch.get_num_threads()} threads"


def free_memory(device: torch.device) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().available
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def joined_for(device: torch.device, parts: list[Tensor]) -> Tensor:
    """End to end on the host; for a GPU in pinned memory, from which it copies while it computes."""
    shape = (sum(part.shape[0] for part in parts), *parts[0].shape[1:])
    joined = parts[0].new_empty(shape, pin_memory=device.type == "cuda")
    # Through NumPy, since torch would start a second team of threads beside the model's.
    np.concatenate([part.view(torch.uint8).numpy() for part in parts], out=joined.view(torch.uint8).numpy())
    return joined


def split_on_out_of_memory(work: Callable[[list[Item]], list[Ready]], items: list[Item]) -> list[Ready]:
    """`work(items)`, in halves, and halves of those, where it does not fit."""
    try:
        return work(items)
    except torch.OutOfMemoryError:
        if len(items) == 1:
            raise
    # Outside the handler, whose traceback would keep the failed attempt's tensors alive.
    torch.cuda.empty_cache()
    half = len(items) // 2
    return split_on_out_of_memory(work, items[:half]) + split_on_out_of_memory(work, items[half:])


class PackedLinear(nn.Module):
    """A linear layer in oneDNN's own weight layout: twice torch's default rate in float32 on AMD processors."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), None)
        self.bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")


Module = TypeVar("Module", bound=nn.Module)


def ready(module: Module, device: torch.device) -> Module:
    """Put a module on the device, for inference only, with the fastest linear layers there."""
    module.to(device).eval().requires_grad_(False)
    if device.type == "cpu" and torch.backends.mkldnn.is_available() and processor_has("avx2"):
        _pack(module, {torch.float32, choose_dtype("auto", device)})
        _reuse_memory()
    return module


def _reuse_memory() -> None:
    """glibc maps every large tensor afresh, and the page faults cost up to a third of a forward pass."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1
        most_mappings = -4
        libc = ctypes.CDLL(None)
        libc.mallopt(most_mappings, 0)
        libc.mallopt(trim_threshold, 1 << 30)


def _pack(module: nn.Module, dtypes: set[torch.dtype]) -> None:
    for name in [name for name, _ in module.named_children()]:
        child = getattr(module, name)
        if type(child) is nn.Linear and child.weight.dtype in dtypes:
            setattr(module, name, PackedLinear(child))
        else:
            _pack(child, dtypes)
