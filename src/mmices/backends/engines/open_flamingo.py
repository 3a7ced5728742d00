"""Talking to open_flamingo, which runs in a process of its own because it needs older libraries."""

import json
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import IO, Any

import torch

from mmices.backends.engines.calls import rank_singly
from mmices.backends.engines.engine import Engine, Finished
from mmices.backends.environment import environment_folder
from mmices.backends.open_flamingo import BACKEND
from mmices.engine.sequence import Decoding, Generation, Tokens
from mmices.errors import InputError
from mmices.features.clip import clip_settings
from mmices.hardware import dtype_name
from mmices.prompts.prompt import Request

# transformers 4.33 refuses any tokenizers that exists for Python 3.12, though it works with them.
_START = """
import runpy, sys, types
sys.modules["transformers.dependency_versions_check"] = types.SimpleNamespace(dep_version_check=print)
runpy.run_module("{module}", run_name="__main__")
"""


class OriginalEngine(Engine):
    module = "mmices.backends.engines.original"

    @cached_property
    def _messages(self) -> IO[bytes]:
        """What the worker writes to its standard error."""
        return tempfile.TemporaryFile()

    @cached_property
    def _worker(self) -> "subprocess.Popen[str]":
        self.model.network.check()  # the original would load whatever it finds
        environment = environment_folder(str(BACKEND.requirements)).absolute()
        paths = os.pathsep.join(filter(None, [str(environment), os.environ.get("PYTHONPATH")]))
        worker = subprocess.Popen(
            [sys.executable, "-W", "ignore", "-c", _START.format(module=self.module)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            text=True,
            env=os.environ | {"PYTHONPATH": paths, "HF_HUB_OFFLINE": "1", "TRANSFORMERS_VERBOSITY": "error"},
        )
        weakref.finalize(self, worker.communicate)
        settings, preprocessing = clip_settings(self.model.weights["vision"])
        setup = {
            **{role: str(weights.path) for role, weights in self.model.weights.items()},
            "clip": settings,
            "preprocessing": preprocessing,
            "every": self.model.options.cross_attention_every,
            "dtype": dtype_name(self.dtype),
            "device": str(self.device),
            "threads": torch.get_num_threads(),
        }
        self._ask(worker, setup)
        return worker

    def run(self, requests: Sequence[Request], decoding: Decoding) -> list[Generation]:
        """One left-padded batch."""
        answers = self._ask(self._worker, {"requests": requests, "decoding": asdict(decoding)})
        return [Generation(tuple(tokens), score) for tokens, score, _ in answers]

    def generate(self, requests: Sequence[Request], tokens: Sequence[Tokens], decoding: Decoding) -> Finished:
        for index, request in enumerate(requests):
            if request.continuations:
                yield [(index, rank_singly(request, tokens[index], self._score))]
            else:
                yield [(index, self.run([request], decoding)[0])]

    def _score(self, request: Request, choice: tuple[int, ...]) -> float:
        return self._ask(self._worker, {"requests": [request], "scored": len(choice)})

    def _ask(self, worker: "subprocess.Popen[str]", message: dict[str, Any]) -> Any:
        assert worker.stdin and worker.stdout
        print(json.dumps(message), file=worker.stdin, flush=True)
        if reply := worker.stdout.readline():
            return json.loads(reply)
        status = worker.wait()
        self._messages.seek(0)
        said = self._messages.read().decode(errors="replace").strip()[-2000:]
        raise InputError(f"open_flamingo stopped with status {status}:\n{said}")
