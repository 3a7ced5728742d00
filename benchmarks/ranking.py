"""SmolVLM ranking 100 labels at 4 shots, with image features given to every side."""

import copy
from argparse import Namespace
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPooling

from benchmarks import synthetic
from benchmarks.measuring import figure, ratio, seconds
from mmices.backends.engines.fast import FastEngine
from mmices.backends.engines.transformers import TransformersEngine
from mmices.config.loading import load_config
from mmices.engine.sequence import Tokens
from mmices.grouping import in_order
from mmices.models.model import Model
from mmices.prompts.prompt import Protocol

_KINDS = ["", "small ", "wild ", "spotted ", "great white "]
_ANIMALS = (
    "cat dog heron lion otter parrot shark whale zebra wolf eagle finch gecko hare ibex koala lemur moose newt owl"
)
LABELS = tuple(kind + animal for kind, animal in product(_KINDS, _ANIMALS.split()))
QUERIES = 8
_PASSES_SAMPLED = 5


class _Plain:
    """The two ways with transformers alone."""

    def __init__(self, engine: FastEngine) -> None:
        self._network = TransformersEngine(engine.model, Path()).network
        self._engine = engine

    def _forward(self, tokens: Tokens, more: tuple[int, ...], **options: Any) -> Any:
        ids = torch.tensor([[*tokens.ids, *more]], device=self._engine.device)
        features = torch.cat([self._engine.images[key] for key in tokens.image_keys]).to(ids.device)
        encoded = {"image": BaseModelOutputWithPooling(pooler_output=[features])}
        return self._network(input_ids=ids, mm_encoder_outputs=encoded, logits_to_keep=len(more) + 1, **options)

    def one_pass(self, tokens: Tokens, label: tuple[int, ...]) -> float:
        logits = self._forward(tokens, label, use_cache=False).logits[0, :-1]
        return logits.log_softmax(-1, dtype=torch.float32)[range(len(label)), label].sum().item()

    def cached(self, tokens: Tokens, labels: list[tuple[int, ...]], size: int) -> Tensor:
        """Labels of like length share a batch, so that little is padding."""
        prompt = self._forward(tokens, (), use_cache=True)
        cache = prompt.get("cache") or prompt.past_key_values
        first = prompt.logits[0, -1].log_softmax(-1, dtype=torch.float32)
        scores = torch.empty(len(labels))
        for batch in torch.tensor(list(map(len, labels))).argsort().split(size):
            rows = [torch.tensor(labels[number], device=first.device) for number in batch]
            ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
            copied = copy.deepcopy(cache)
            copied.batch_repeat_interleave(len(rows))
            logits = self._network(
                input_ids=ids[:, :-1], **{"cache" if "cache" in prompt else "past_key_values": copied}
            ).logits
            gains = logits.log_softmax(-1, dtype=torch.float32).gather(2, ids[:, 1:, None])[..., 0]
            scores[batch] = torch.stack(
                [first[row[0]] + own[: len(row) - 1].sum() for row, own in zip(rows, gains, strict=True)]
            ).cpu()
        return scores


@torch.inference_mode()
def run(options: Namespace) -> None:
    entry = load_config().models["smolvlm-256m"].model_copy(update={"dtype": options.dtype})
    model = Model.resolved("smolvlm-256m", entry)
    engine = FastEngine(model, Path("images"))
    shown = [one._replace(answer=LABELS[7 * number % 100]) for number, one in enumerate(synthetic.examples(200, 8))]
    asking = {"task": "choice", "protocol": Protocol(ranks=True), "choices": LABELS}
    requests = [model.request(prompt._replace(**asking)) for prompt in synthetic.prompts(shown, [4], QUERIES)]

    def ours(count: int) -> list[Any]:
        asked = requests[:count]
        return in_order(engine.generate(asked, model.prompter.encode(asked), model.prompter.decoding(True)))

    engine.encode_images([one.images[0] for one in shown])
    [found] = ours(1)
    time = seconds(lambda: ours(QUERIES))

    plain = _Plain(engine)
    [tokens] = model.prompter.encode(requests[:1])
    labels = tokens.branches.choices
    gap = (plain.cached(tokens, labels, 100) - torch.tensor(found.of_choices)).abs().max().item()
    figure(f"In {engine.dtype}, the largest gap in a label's log-probability, in thousandths", 1000 * gap)
    passes = seconds(lambda: [plain.one_pass(tokens, label) for label in labels[:: len(labels) // _PASSES_SAMPLED]])
    ratio("Against one pass per label", time, passes * QUERIES * len(labels) / _PASSES_SAMPLED, 25)
    by_size = {size: seconds(lambda size=size: plain.cached(tokens, labels, size)) for size in (10, 25, 50, 100)}
    best = min(by_size, key=by_size.__getitem__)
    ratio("Against the prompt's cache and batched labels", time, QUERIES * by_size[best], 2, f"[baseline batch {best}]")
