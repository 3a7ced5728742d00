"""The five tiny checkpoints, and what the original implementations compute from them."""

import json
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from mmices.backends.backend import backend_for
from mmices.backends.engines.fast import FastEngine
from mmices.engine.run import Batch, generate
from mmices.grouping import in_order
from mmices.models.family import families
from mmices.models.model import Model
from mmices.picture import identify
from mmices.prompts.prompt import Prompt, PromptExample, Protocol

GOLDENS = Path(__file__).parent / "data" / "goldens"
CASES = json.loads((GOLDENS / "cases.json").read_text())["cases"]
INTERVALS = {"of3b": 1, "of4b": 2, "of9b": 4}
NAMES = [*INTERVALS, "idefics", "idefics-instruct"]


def spec(name, **changes):
    if name not in INTERVALS:
        return {"family": "idefics", "path": str(GOLDENS / name / "model"), "dtype": "float32"} | changes
    return {
        "family": "open_flamingo",
        "checkpoint": str(GOLDENS / name / "checkpoint.pt"),
        "language_model": str(GOLDENS / name / "lm"),
        "vision": str(GOLDENS / "clip"),
        "cross_attention_every": INTERVALS[name],
        "dtype": "float32",
    } | changes


def model_of(entry):
    return Model.resolved("tiny", families()[entry["family"]].options.model_validate(entry))


def reference_engine(model):
    return backend_for(model.options, "reference").open(model, Path())


def expected(name):
    return json.loads((GOLDENS / name / "expected.json").read_text())["cases"]


@cache
def picture(name):
    return identify(str(GOLDENS / "images" / name))


def prompt(case):
    def shown(entry):
        images = (picture(entry["image"]),) if entry["image"] else ()
        return PromptExample(
            case["id"], images, entry.get("question", ""), entry.get("answer", entry.get("caption", ""))
        )

    return Prompt(
        case["task"], tuple(map(shown, case["demos"])), shown(case["query"]), protocol=Protocol(is_papers=True)
    )


def requests(model):
    return [model.prompter.request(prompt(case)) for case in CASES]


class Runner:
    """A model on the fast engine."""

    def __init__(self, model, images):
        self.model, self.prompter, self.engine = model, model.prompter, FastEngine(model, images)

    def generate(self, asked, budget=None, **changes):
        self.engine.encode_images([image for request in asked for image in request.images])
        decoding = replace(self.prompter.decoding(experiment=False), **changes)
        return in_order(
            generate(self.engine.decoder, self.prompter.encode(asked), self.engine.images.__getitem__, decoding, budget)
        )

    def tokens(self, asked, **options):
        return [list(generation.tokens) for generation in self.generate(asked, **options)]

    @torch.inference_mode()
    def logits(self, asked):
        self.engine.encode_images([image for request in asked for image in request.images])
        batch = Batch(self.engine.decoder, self.prompter.encode(asked), self.engine.images.__getitem__, 1)
        return self.engine.decoder.head(batch.prefill()[0])


_IMAGES = tempfile.TemporaryDirectory()


def runner_of(entry):
    return Runner(model_of(entry), Path(tempfile.mkdtemp(dir=_IMAGES.name)))


@cache
def golden(name):
    return runner_of(spec(name))
