"""What this host has to compute on, found without importing torch."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import cycle
from pathlib import Path

from mmices.files import host_lock

DEVICE = "MMICES_DEVICE"  # `cpu` computes without a GPU; `cuda` fails without one
LOCAL_GPUS = "MMICES_LOCAL_GPUS"  # set by a run without SLURM, for its jobs to choose from
_VISIBLE = "CUDA_VISIBLE_DEVICES"


@cache
def _nvidia_smi(*options: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(["nvidia-smi", *options], capture_output=True, text=True, timeout=60).stdout.strip()
    return ""


def visible_gpus() -> list[str]:
    """NVIDIA's, each as CUDA_VISIBLE_DEVICES would name it."""
    if os.environ.get(DEVICE) == "cpu" or not shutil.which("nvidia-smi"):
        return []
    if _VISIBLE in os.environ:
        names = (name.strip() for name in os.environ[_VISIBLE].split(","))
        return [name for name in names if re.match(r"\d|GPU-|MIG-", name)]
    gpus = []
    for card in re.split(r"^(?=GPU \d)", _nvidia_smi("--list-gpus"), flags=re.MULTILINE):
        # A card that is split into MIG instances cannot be used whole.
        gpus += re.findall(r"UUID: (MIG-[^)]+)", card) or re.findall(r"UUID: (GPU-[^)]+)", card)
    return gpus


@contextmanager
def claimed_gpu() -> Iterator[None]:
    """Show this process one GPU that no other job holds. To be entered before torch first asks for a device."""
    gpus = list(filter(None, os.environ.get(LOCAL_GPUS, "").split(",")))
    with ExitStack() as held:
        for turn, gpu in enumerate(cycle(gpus)):
            # Inside an allocation, SLURM numbers the GPUs from 0.
            with suppress(TimeoutError):
                held.enter_context(host_lock(("gpu", gpu, os.environ.get("SLURM_JOB_ID")), blocking=False))
                os.environ[_VISIBLE] = gpu
                break
            if turn >= len(gpus):  # a run in another folder has them
                time.sleep(0.2)
        yield


def unusable_gpu(torch_version: str, torch_cuda: str | None, reason: str) -> str:
    """What to tell someone whose torch cannot compute on the GPU."""
    fields = _nvidia_smi("--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader").partition("\n")[0]
    build = f"torch {torch_version} (built {f'for CUDA {torch_cuda}' if torch_cuda else 'without CUDA'})"
    otherwise = f"To compute on the processor, set {DEVICE}=cpu."
    if not (found := re.fullmatch(r"(.+), ((\d+)[\d.]*), ([\d.]+)", fields)):
        said = fields or "nothing"
        return f"{build} finds no GPU on {os.uname().nodename} ({reason}), and nvidia-smi says {said}. {otherwise}"
    card, driver, major, capability = found.groups()
    if int(major) < 525:
        remedy = "Ask for driver 525 or later, the oldest that CUDA 12 runs on."
    else:
        # CUDA 13 needs driver 580 and has no kernels for cards before Turing; 12.6 has none for Blackwell.
        wheels = "cu130" if int(major) >= 580 and float(capability) >= 7.5 else "cu126"
        wheels = "cu128" if wheels == "cu126" and float(capability) >= 10 else wheels
        command = (
            f"pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/{wheels}"
        )
        remedy = f"Install a build for them with `{command}`."
    return (
        f"{build} cannot use the {card} with driver {driver} on {os.uname().nodename} ({reason}). {remedy} {otherwise}"
    )


@cache
def _processor(field: str) -> str:
    with suppress(OSError):
        found = re.search(rf"^{field}\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
        return found[1] if found else ""
    return ""


def processor_name() -> str:
    return _processor("model name") or "CPU"


def processor_has(*flags: str) -> bool:
    """Any of them."""
    return not set(flags).isdisjoint(_processor("flags").split())


def processor_has_bfloat16() -> bool:
    return processor_has("avx512_bf16", "amx_bf16")
