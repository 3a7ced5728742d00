"""Talking to open_flamingo, which runs in a process of its own because it needs older libraries."""

import json
import os
import subprocess
import sys
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import torch

from mmices.config.models import OpenFlamingo
from mmices.engine.sequence import Decoding, Generation, Tokens
from mmices.errors import InputError
from mmices.features.clip import clip_settings
from mmices.hardware import best_device, dtype_name
from mmices.inference.reference.environment import environment_folder
from mmices.models.families import Family
from mmices.models.text.prompter import Request


class OriginalEngine:
    module = "mmices.inference.reference.original"

    def __init__(self, family: Family, dtype: torch.dtype) -> None:
        self._family, self._dtype = family, dtype

    @cached_property
    def _worker(self) -> "subprocess.Popen[str]":
        model, weights = self._family.model, self._family.weights
        assert isinstance(model, OpenFlamingo)
        self._family.network.check()  # the original would load whatever it finds
        settings, preprocessing = clip_settings(weights["vision"])
        paths = os.pathsep.join(filter(None, [str(environment_folder().absolute()), os.environ.get("PYTHONPATH")]))
        worker = subprocess.Popen(
            [sys.executable, "-W", "ignore", "-m", self.module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": paths, "HF_HUB_OFFLINE": "1", "TRANSFORMERS_VERBOSITY": "error"},
        )
        weakref.finalize(self, worker.communicate)
        setup = {role: str(found.path) for role, found in weights.items()}
        _ask(
            worker,
            setup
            | {
                "clip": settings,
                "preprocessing": preprocessing,
                "every": model.cross_attention_every,
                "dtype": dtype_name(self._dtype),
                "device": str(best_device()),
                "threads": torch.get_num_threads(),
            },
        )
        return worker

    def run(self, requests: Sequence[Request], decoding: Decoding) -> list[Generation]:
        """One left-padded batch."""
        answers = _ask(self._worker, {"requests": requests, "decoding": asdict(decoding)})
        return [Generation(tuple(tokens), score) for tokens, score in answers]

    def generate(
        self, requests: Sequence[Request], tokens: Sequence[Tokens], decoding: Decoding
    ) -> Iterator[list[tuple[int, Generation]]]:
        for index, request in enumerate(requests):
            yield [(index, self.run([request], decoding)[0])]


def _ask(worker: "subprocess.Popen[str]", message: dict[str, Any]) -> Any:
    assert worker.stdin and worker.stdout
    print(json.dumps(message), file=worker.stdin, flush=True)
    if not (reply := worker.stdout.readline()):
        raise InputError(f"open_flamingo stopped with status {worker.wait()}; its own message stands above")
    return json.loads(reply)
