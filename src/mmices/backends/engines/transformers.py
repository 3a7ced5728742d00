"""Any image-text model through its own processor and transformers' plain `generate`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from transformers import GenerationConfig, IdeficsProcessor, PreTrainedTokenizerFast

from mmices.backends.engines.calls import generate_options, log_probability, rank_singly, read_output
from mmices.backends.engines.engine import Engine, Finished
from mmices.engine.sequence import Decoding, Generation, Tokens
from mmices.errors import InputError
from mmices.models.networks.idefics import image_processor
from mmices.models.networks.pretrained import load_pretrained
from mmices.models.text.chat import ChatPrompter
from mmices.models.text.idefics import unwrapped
from mmices.prompts.prompt import IMAGE, MARK, Request


class TransformersEngine(Engine):
    @cached_property
    def network(self) -> Any:
        network = load_pretrained(self.model, self.dtype).to(self.device)
        network.generation_config = GenerationConfig()  # not the publisher's sampling and penalties
        return network

    @cached_property
    def _idefics_processor(self) -> Any:
        tokenizer = PreTrainedTokenizerFast(
            tokenizer_object=self.model.prompter.tokenizer,
            bos_token="<s>",
            eos_token="</s>",
            pad_token="<unk>",
            padding_side="left",
        )
        return IdeficsProcessor(image_processor(self.model.weights["path"].path), tokenizer)

    def inputs(self, requests: Sequence[Request]) -> Any:
        """The processor's tensors for a batch, padded on the left."""
        images = [[picture.open() for picture in request.images] for request in requests]
        options = {"return_tensors": "pt", "padding": len(requests) > 1, "add_special_tokens": False}
        if isinstance(self.model.prompter, ChatPrompter):
            texts = [self.model.prompter.native(request.text) for request in requests]
            batch = self.model.prompter.processor(
                text=texts,
                images=images if any(images) else None,
                padding_side="left",
                **options,
                **self.model.prompter.layouts.processor_options,
            )
        else:
            items = [
                _interleave(unwrapped(request.text), shown) for request, shown in zip(requests, images, strict=True)
            ]
            batch = self._idefics_processor(text=items, add_end_of_utterance_token=False, **options)
        return batch.to(self.device, dtype=self.dtype)

    @torch.inference_mode()
    def run(self, inputs: Any, decoding: Decoding, max_new_tokens: int) -> list[Generation]:
        output = self.network.generate(
            **inputs, **generate_options(decoding, max_new_tokens, self.model.prompter.stops[0])
        )
        return read_output(
            output, 1 if self.network.config.is_encoder_decoder else inputs["input_ids"].shape[1], decoding, self.dtype
        )

    def generate(self, requests: Sequence[Request], tokens: Sequence[Tokens], decoding: Decoding) -> Finished:
        """One at a time, so that no padding can disturb the judge."""
        for index, request in enumerate(requests):
            if request.continuations:
                yield [(index, rank_singly(request, tokens[index], self._score))]
            else:
                yield [(index, self.run(self.inputs([request]), decoding, request.max_new_tokens)[0])]

    @torch.inference_mode()
    def _score(self, request: Request, choice: tuple[int, ...]) -> float:
        inputs = self.inputs([request])
        ids = inputs["input_ids"][0]
        if self.network.config.is_encoder_decoder or tuple(ids[-len(choice) :].tolist()) != choice:
            raise InputError(
                "this model does not simply continue its prompt; set `answer_by: generation` on the dataset"
            )
        return log_probability(self.network(**inputs, use_cache=False).logits[0], ids, len(choice))


def _interleave(text: str, images: Sequence[Any]) -> list[Any]:
    # The processor would download a piece of text that is an address.
    first, *rest = (
        MARK + piece.lstrip(" ") if piece.lstrip(" ").lower().startswith("http") else piece
        for piece in text.split(IMAGE)
    )
    items = [first, *(item for pair in zip(images, rest, strict=True) for item in pair)]
    return [item for item in items if not isinstance(item, str) or item.strip(" ")]
