"""IDEFICS at its real widths, against transformers' `generate` given precomputed image features."""

from argparse import Namespace
from pathlib import Path

import torch

from benchmarks.engine import Contest, depth_cut, texts_of
from benchmarks.material import random_prompts
from mmices.backends.engines.transformers import TransformersEngine
from mmices.prompts.prompt import Request
from tests.goldens import model_of
from tests.real_sizes import write_idefics


def run(options: Namespace) -> None:
    prompts = random_prompts(options)
    entry = write_idefics(Path("idefics"), texts_of(prompts, "Image:Question: {} Answer: {}\n"), depth_cut(options))
    model = model_of(entry | {"dtype": options.dtype})
    contest = Contest("idefics-9b", model, prompts)
    plain, images = TransformersEngine(model, Path()), contest.engine.images
    plain.network.config.use_resampler = False  # the features have been through it

    def baseline(requests: list[Request]) -> None:
        tokens = model.prompter.encode(requests)
        ids, mask, seen = (
            torch.nn.utils.rnn.pad_sequence(
                [torch.as_tensor(row) for row in rows], batch_first=True, padding_side="left"
            )
            for rows in (
                [one.ids for one in tokens],
                [one.ids >= 0 for one in tokens],
                [one.images + 1 for one in tokens],
            )
        )
        inputs = {
            "input_ids": ids,
            "attention_mask": mask.long(),
            "image_attention_mask": torch.nn.functional.one_hot(seen)[..., 1:],
            "image_encoder_embeddings": torch.stack(
                [torch.stack([images[key] for key in one.image_keys]) for one in tokens]
            ),
        }
        plain.run(
            {name: tensor.to(contest.engine.device) for name, tensor in inputs.items()},
            contest.decoding,
            requests[0].max_new_tokens,
        )

    contest.race(baseline, None, 4)
