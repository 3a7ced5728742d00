"""Figure 6: how much the last layer changes when the demonstrations' images, or the query's, are hidden."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity
from tqdm import tqdm

from mmices.backends.engines.fast import FastEngine
from mmices.engine.run import last_states
from mmices.engine.sequence import Tokens
from mmices.files import write_record
from mmices.grouping import in_order
from mmices.inference.sampling import read_sample
from mmices.models.model import Model
from mmices.prompts.prompt import Prompt
from mmices.store.identity import Identity
from mmices.store.precision import with_pinned_precision

_HIDDEN = "hidden"  # in place of an image's key: features that are all zero
_PROMPTS_AT_ONCE = 64

State = tuple[Tensor, Tensor]  # the hidden state [width] and the attention weights [length]


def _variants(tokens: Tokens, query_images: int, generated: Sequence[int]) -> list[Tokens]:
    """The prompt and some generated tokens: as it is, with the demonstrations' images hidden, and with the query's."""
    ids = np.append(tokens.ids, generated).astype(np.int64)
    images = np.append(tokens.images, [tokens.next_image] * len(generated)).astype(np.int64)
    continued = replace(tokens, ids=ids, images=images, max_new_tokens=1, branches=None)
    split = len(tokens.image_keys) - query_images
    demonstrations = tokens.image_keys[:split]
    query = tokens.image_keys[split:]
    return [
        continued,
        replace(continued, image_keys=(_HIDDEN,) * len(demonstrations) + query),
        replace(continued, image_keys=demonstrations + (_HIDDEN,) * len(query)),
    ]


def _compare(plain: State, without_demonstrations: State, without_query: State) -> Tensor:
    """[hidden state or attention, demonstrations or query hidden]"""
    rows = [
        cosine_similarity(plain[part][None], torch.stack([without_demonstrations[part], without_query[part]]))
        for part in range(2)
    ]
    return torch.stack(rows)


def similarities(engine: FastEngine, prompts: Sequence[Prompt]) -> Tensor:
    """[prompts, hidden state or attention, demonstrations or query hidden], as means over the generation steps."""
    prompter = engine.model.prompter
    requests, tokens, _ = zip(*map(prompter.fit, prompts), strict=True)
    greedy = replace(prompter.decoding(experiment=True), beams=1)
    generations = in_order(engine.generate(requests, tokens, greedy))

    # Each step of each variant is a prompt of its own, along the unmodified run's tokens; the planner shares the rest.
    steps = []
    for prompt, encoded, generation in zip(prompts, tokens, generations, strict=True):
        for step in range(len(generation.tokens)):
            steps += _variants(encoded, len(prompt.query.images), generation.tokens[:step])
    features = engine.features(requests)
    zeros = torch.zeros_like(features(tokens[0].image_keys[0]))
    states = last_states(engine.decoder, steps, lambda key: zeros if key == _HIDDEN else features(key))

    per_step = torch.stack([_compare(*states[start : start + 3]) for start in range(0, len(states), 3)])
    per_prompt = per_step.split([len(generation.tokens) for generation in generations])
    return torch.stack([part.mean(0) for part in per_prompt])


def probe(prompts: Path, similarity: Path) -> None:
    sample = read_sample(prompts)
    chosen = sample.prompts
    model = with_pinned_precision(Model.load(sample.model))
    engine = FastEngine(model, Identity.of(model, FastEngine.dtype_for(model), "fast").image_folder)
    engine.encode_images([picture for prompt in chosen for picture in prompt.images])
    starts = tqdm(range(0, len(chosen), _PROMPTS_AT_ONCE), "Probing")
    parts = [similarities(engine, chosen[start : start + _PROMPTS_AT_ONCE]) for start in starts]
    sample.code.require_unchanged()
    hidden, attention = torch.cat(parts).mean(0).tolist()
    write_record(similarity, {"queries": len(chosen), "hidden state": hidden, "attention": attention})
