"""The five tiny checkpoints, and what the original implementations compute from them."""

import json
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from mmices.config.models import NeuralModel
from mmices.download.weights import resolve
from mmices.images import identify
from mmices.models.families import Family, parts
from mmices.prompts.prompt import Prompt, Shown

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


def family_of(entry):
    model = TypeAdapter(NeuralModel).validate_python(entry)
    return Family(model, {role: resolve(*part) for role, part in parts(model).items()})


def expected(name):
    return json.loads((GOLDENS / name / "expected.json").read_text())["cases"]


@cache
def picture(name):
    return identify(str(GOLDENS / "images" / name))


def prompt(case):
    def shown(entry):
        image = picture(entry["image"]) if entry["image"] else None
        return Shown(case["id"], image, entry.get("question", ""), entry.get("answer", entry.get("caption", "")))

    return Prompt(case["task"], tuple(map(shown, case["demos"])), shown(case["query"]))


def requests(family):
    return [family.prompter.request(prompt(case)) for case in CASES]
