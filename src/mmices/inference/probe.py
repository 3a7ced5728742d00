"""Figure 6: how much the last layer changes when the demonstrations' images, or the query's, are hidden."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity
from tqdm import tqdm

from mmices.datasets.examples import Examples
from mmices.draws import subset
from mmices.engine.run import in_order, last_states
from mmices.engine.sequence import Tokens
from mmices.files import write_text
from mmices.inference.answering import image_cache
from mmices.inference.engines import FastEngine
from mmices.inference.work import Subject
from mmices.prompts.files import PromptSet, read_prompt
from mmices.prompts.prompt import Prompt

_HIDDEN = "hidden"


def _continued(tokens: Tokens, generated: Sequence[int], keys: tuple[str, ...]) -> Tokens:
    ids, images = np.append(tokens.ids, generated), np.append(tokens.images, [tokens.next_image] * len(generated))
    return replace(tokens, ids=ids.astype(np.int64), images=images.astype(np.int64), image_keys=keys, max_new_tokens=1)


def similarities(engine: FastEngine, prompts: Sequence[Prompt]) -> Tensor:
    """[prompts, hidden state or attention, demonstrations or query hidden], as means over the generation steps."""
    prompter = engine.family.prompter
    requests, tokens, _ = zip(*(prompter.fit(prompt, best_first=True) for prompt in prompts), strict=True)
    greedy = in_order(engine.generate(requests, tokens, replace(prompter.decoding(experiment=True), beams=1)))
    zeros = torch.zeros_like(engine.images[tokens[0].image_keys[0]])
    # Each step of each variant is a prompt of its own, along the unmodified run's tokens; the planner shares the rest.
    steps = [
        _continued(one, generation.tokens[:step], keys)
        for one, generation in zip(tokens, greedy, strict=True)
        for step in range(len(generation.tokens))
        for *shown, query in [one.image_keys]
        for keys in ((*shown, query), (*[_HIDDEN] * len(shown), query), (*shown, _HIDDEN))
    ]
    states = last_states(engine.decoder, steps, lambda key: zeros if key == _HIDDEN else engine.images[key])
    per_step = torch.stack(
        [
            torch.stack(
                [
                    cosine_similarity(plain[None], torch.stack(changed))
                    for plain, *changed in zip(*states[start : start + 3], strict=True)
                ]
            )
            for start in range(0, len(states), 3)
        ]
    )
    return torch.stack([part.mean(0) for part in per_step.split([len(generation.tokens) for generation in greedy])])


def probe(subject: Subject, examples: list[Path], prompts: list[PromptSet], queries: int, outputs: list[Path]) -> None:
    family = subject.family()
    engine = FastEngine(family, image_cache(family))
    for path, wanted, output in zip(examples, prompts, outputs, strict=True):
        data = Examples(path)
        chosen = [read_prompt(data, wanted, row) for row in subset(data.queries["id"].to_pylist(), queries, "probe")]
        engine.encode_images([picture for prompt in chosen for picture in prompt.images])
        parts = [
            similarities(engine, chosen[start : start + 64]) for start in tqdm(range(0, len(chosen), 64), "Probing")
        ]
        hidden, attention = torch.cat(parts).mean(0).tolist()
        write_text(output, json.dumps({"queries": len(chosen), "hidden state": hidden, "attention": attention}))
