"""GPUs, faked: nvidia-smi is a script, and torch is told what to find."""

import os
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from unittest import mock

import pytest
import torch

from mmices import devices, hardware
from mmices.errors import InputError
from tests.project import read_lines


@pytest.fixture
def cards(monkeypatch):
    def install(count=1, described="NVIDIA A100, 535.104.05, 8.0", more=""):
        listed = "".join(f"GPU {number}: A100 (UUID: GPU-{number})\n" for number in range(count)) + more
        script = Path("bin/nvidia-smi")
        script.parent.mkdir(exist_ok=True)
        script.write_text(f'#!/bin/sh\nif [ "$1" = --list-gpus ]; then echo "{listed}"; else echo "{described}"; fi\n')
        script.chmod(0o755)
        monkeypatch.setenv("PATH", f"{script.parent.absolute()}:{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.delenv("MMICES_DEVICE", raising=False)
        devices._nvidia_smi.cache_clear()

    yield install
    devices._nvidia_smi.cache_clear()


def test_the_visible_gpus(cards, monkeypatch):
    cards(2, more="  MIG 1g.10gb Device 0: (UUID: MIG-a)\n  MIG 1g.10gb Device 1: (UUID: MIG-b)")
    assert devices.visible_gpus() == ["GPU-0", "MIG-a", "MIG-b"]
    for setting, expected in {"3, 1": ["3", "1"], "": [], "-1": []}.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
        assert devices.visible_gpus() == expected


@pytest.mark.parametrize(
    ("described", "remedy"),
    [
        ("NVIDIA A100, 535.104.05, 8.0", "whl/cu126"),
        ("Tesla V100, 580.65, 7.0", "whl/cu126"),
        ("NVIDIA B200, 570.1, 10.0", "whl/cu128"),
        ("NVIDIA H100, 580.65, 9.0", "whl/cu130"),
        ("Tesla T4, 470.2, 7.5", "driver 525"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_an_error_with_the_build_to_install(cards, monkeypatch, described, remedy):
    cards(described=described)
    monkeypatch.setattr(torch, "ones", mock.Mock(side_effect=RuntimeError("The NVIDIA driver is too old")))
    card, driver, _ = described.split(", ")
    with pytest.raises(InputError, match=f"torch 2.*{card} with driver {driver}.*too old.*{remedy}"):
        hardware.best_device()
    monkeypatch.setenv("MMICES_DEVICE", "cpu")
    assert hardware.best_device().type == "cpu"


def test_a_gpu_runs_without_tf32_and_cudnns_attention(cards, monkeypatch):
    cards()
    monkeypatch.setattr(torch, "ones", mock.Mock())
    torch.backends.cudnn.allow_tf32 = True
    torch.backends.cuda.enable_cudnn_sdp(True)
    assert hardware.best_device().type == "cuda"
    assert not torch.backends.cudnn.allow_tf32
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_a_card_without_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: including_emulation)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla V100")
    assert hardware.choose_dtype("auto", torch.device("cuda")) == torch.float32
    with pytest.raises(InputError, match=r"Tesla V100 has no bfloat16.*`dtype: float16`"):
        hardware.choose_dtype("bfloat16", torch.device("cuda"))


# Each job's Python reads this first. It notes when the job held which GPU, and lets it compute on the processor.
_SPY = """
import json, os, sys, time
if ".snakemake/scripts" in sys.orig_argv[-1] and sys.orig_argv[-1].endswith("infer.py"):
    from mmices.workflow import job
    call = job._call

    def spied(*arguments):
        start = time.time()
        gpu = os.environ["CUDA_VISIBLE_DEVICES"]
        open(f"started/{os.getpid()}", "w").close()
        while len(os.listdir("started")) < 4 and time.time() < start + 120:
            time.sleep(0.1)
        os.environ["MMICES_DEVICE"] = "cpu"
        call(*arguments)
        with open("held.jsonl", "a") as file:
            print(json.dumps({"gpu": gpu, "start": start, "end": time.time()}), file=file)

    job._call = spied
"""


def shards_of(project, **slurm):
    project.config["datasets"]["mine"]["queries"] = "train.jsonl"
    project.config["models"]["tiny"]["billions"] = 8
    project.config["slurm"] = slurm
    return len(project.plan().batches[0].shards)


def test_work_is_split_among_a_workstations_gpus_unless_it_is_too_little(project, cards):
    assert shards_of(project, tflops=0.1) == 1
    cards(4)
    assert shards_of(project, tflops=0.1) == 4
    assert shards_of(project) == 1


@pytest.mark.slow
def test_four_gpus_run_four_jobs_at_once_and_never_two_on_one(project, cards, monkeypatch):
    cards(4)
    assert shards_of(project, tflops=1, job_minutes=0.1) == 6
    with monkeypatch.context() as on_processor:
        on_processor.setenv("MMICES_DEVICE", "cpu")
        project.run(options=["--until", "encode_images"])
    for folder in ("spy", "started"):
        Path(folder).mkdir()
    Path("spy/sitecustomize.py").write_text(_SPY)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(Path("spy").absolute()), os.environ.get("PYTHONPATH", "")]))
    project.command("run", "try", "--cores", "8")
    held = read_lines("held.jsonl")
    assert len(held) == 6
    at_once = [[other["gpu"] for other in held if other["start"] <= one["start"] < other["end"]] for one in held]
    assert sorted(max(at_once, key=len)) == ["GPU-0", "GPU-1", "GPU-2", "GPU-3"]
    for one, other in combinations(held, 2):
        assert one["gpu"] != other["gpu"] or one["end"] <= other["start"] or other["end"] <= one["start"]


def test_a_job_waits_for_a_gpu_that_a_run_in_another_folder_holds(monkeypatch):
    monkeypatch.setenv("MMICES_LOCAL_GPUS", f"GPU-{os.getpid()}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    claim = "from mmices.devices import *\nprint('asking', flush=True)\nwith claimed_gpu(): pass"
    with devices.claimed_gpu():
        other = subprocess.Popen([sys.executable, "-c", claim], stdout=subprocess.PIPE)
        other.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            other.wait(0.5)
    assert other.wait(30) == 0
