"""A cluster run's first GPU job: proof that a node can compute, and that it sees the submitting host's folders."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from mmices.errors import InputError, listing
from mmices.files import read_record, write_record, write_text

_TOKEN_FILE = ".mmices-shared"


def mark_folders(own: Sequence[Path], others: Sequence[Path], marks: Path) -> None:
    """Our `own` folders get a random token, since a node may have one of the same name. `others` are only read."""
    tokens: dict[str, str | None] = {str(path): None for path in others if path.exists()}
    for folder in own:
        file = folder / _TOKEN_FILE
        try:
            if not file.exists():
                write_text(file, os.urandom(8).hex())
            tokens[str(file)] = file.read_text()
        except OSError:  # a cache that someone else keeps
            tokens[str(folder)] = None
    write_record(marks, tokens)


def check_gpu(marks: Path, findings: Path) -> None:
    host = os.uname().nodename
    unseen = [
        path.removesuffix(f"/{_TOKEN_FILE}")
        for path, token in read_record(marks, dict[str, str | None]).items()
        if not Path(path).exists() or (token and Path(path).read_text() != token)
    ]
    if unseen:
        remedy = "Move them to a shared file system; HF_HOME and downloads.folder say where weights and data go."
        raise InputError(f"the node {host} does not share these with the submitting host. {remedy}{listing(unseen)}")

    import torch

    from mmices.hardware import best_device, choose_dtype, device_name, dtype_name, free_memory

    device = best_device()
    dtype = choose_dtype("auto", device)
    ones = torch.ones(1, 2, 64, 64, dtype=dtype, device=device)
    if torch.nn.functional.scaled_dot_product_attention(ones, ones, ones @ ones).mean().item() != 64:
        raise InputError(f"{device_name(device)} on {host} computes wrongly; tell the cluster's administrators")
    found = f"{host}: {device_name(device)}, {free_memory(device) / 1e9:.0f} GB free, {dtype_name(dtype)} by default"
    print(found, file=sys.stderr)
    write_text(findings, f"{found}\n")
