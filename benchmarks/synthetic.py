"""Prompts on drawn pictures, for benchmarks that need no workflow and no network."""

import random
from pathlib import Path

from PIL import Image

from mmices.picture import identify
from mmices.prompts.prompt import Prompt, PromptExample, Protocol

_WORDS = "what is the color of this man dog cat holding on in table red two yes no sitting many how there".split()  # noqa: SIM905


def examples(count: int, pictures: int, side: int = 64) -> list[PromptExample]:
    """Questions of six words, as long as VQAv2's."""
    rng = random.Random(0)
    Path("drawn").mkdir(exist_ok=True)
    drawn = []
    for number in range(pictures):
        Image.frombytes("RGB", (8, 8), rng.randbytes(192)).resize((side, side)).save(f"drawn/{number}.png")
        drawn.append(identify(f"drawn/{number}.png"))
    return [
        PromptExample(
            str(number), (drawn[number % pictures],), " ".join(rng.choices(_WORDS, k=6)) + "?", rng.choice(_WORDS)
        )
        for number in range(count)
    ]


def texts(shown: list[PromptExample]) -> list[str]:
    """To train a tokenizer on."""
    return [f"Question:{one.question} Short answer:{one.answer}" for one in shown[:2000]]


def prompts(
    shown: list[PromptExample], shots: list[int], queries: int, seed: int = 0, fixed: bool = False
) -> list[Prompt]:
    """Random demonstrations, of which fewer are a prefix of more. Five tokens are generated."""
    rng = random.Random(seed)
    common = rng.sample(shown, max(shots))
    found = []
    for query in rng.sample(shown, queries):
        drawn = common if fixed else rng.sample(shown, max(shots))
        asked = query._replace(answer="")
        found += [Prompt("vqa", tuple(drawn[:count]), asked, protocol=Protocol(max_new_tokens=5)) for count in shots]
    return found
