"""What happens before a model answers: checks that need no GPU, then encoding the images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from mmices.datasets.examples import Examples
from mmices.errors import InputError
from mmices.files import read_record, write_record, write_text
from mmices.inference.answering import Answering
from mmices.inference.batch import Batch
from mmices.models.limits import token_limit
from mmices.models.model import Model
from mmices.picture import Picture
from mmices.prompts.files import longest_prompts, pictures_used, read_prompt
from mmices.prompts.order import PromptSet
from mmices.prompts.prompt import IMAGE, Request

if TYPE_CHECKING:
    from mmices.backends.engines.caching import CachingEngine

_QUERIES_LOOKED_UP = 8


def with_limits(model: Model, examples: Examples, sets: Sequence[PromptSet]) -> list[PromptSet]:
    """With each token limit settled, which takes the model's tokenizer and the dataset's answers."""
    if not model.generates:
        return list(sets)
    settled = {
        protocol: protocol._replace(
            max_new_tokens=token_limit(model, examples.task.name, protocol, examples.longest_answers)
        )
        for protocol in {wanted.protocol for wanted in sets}
    }
    return [replace(wanted, protocol=settled[wanted.protocol]) for wanted in sets]


def write_batch(content: Batch, batch: Path) -> None:
    """After tokenising each prompt file's longest prompts and the oddest pictures. Inference checks all the others."""
    model = Model.load(content.model)
    if model.family.prompter:
        examples = Examples(content.examples)
        names = [cell.name for cell in content.cells.values()]
        cells = zip(names, with_limits(model, examples, content.prompt_sets), strict=True)
        by_length = sorted(cells, key=lambda cell: cell[1].demonstrations)
        for name, wanted in {wanted.file: (name, wanted) for name, wanted in by_length}.values():
            try:
                for prompt in longest_prompts(examples, wanted, 4):
                    model.prompter.fit(prompt)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        pictures = _odd_pictures(pictures_used(examples, content.prompt_sets))
        model.prompter.encode([Request(picture.path, IMAGE, (picture,), 1) for picture in pictures])
    write_record(batch, content)


def _odd_pictures(pictures: list[Picture]) -> set[Picture]:
    """The likeliest to be refused by a processor: the widest, the tallest, and the one with the shortest side."""
    by_shape = sorted(pictures, key=lambda picture: picture.width / picture.height)
    by_side = sorted(pictures, key=lambda picture: min(picture.width, picture.height))
    return {*by_shape[:1], *by_shape[-1:], *by_side[:1]}


def encode_images(batch: Path, listing: Path) -> None:
    """Add a batch's pictures to the model's image cache, and list them."""
    work = read_record(batch, Batch)
    work.code.require_unchanged()
    pictures = encode_unanswered(Answering(Model.load(work.model)), Examples(work.examples), work.prompt_sets)
    write_text(listing, "".join(f"{picture.key} {picture.path}\n" for picture in pictures))


def encode_unanswered(answering: Answering, examples: Examples, sets: Sequence[PromptSet]) -> list[Picture]:
    """The pictures of the cells that the store seems not to have. The engine encodes any other as it meets it."""
    if not answering.backend.shares_work:
        return []
    sets = with_limits(answering.model, examples, sets)
    queries = np.unique(np.linspace(0, examples.query_count - 1, _QUERIES_LOOKED_UP).astype(int)).tolist()
    prompts = [read_prompt(examples, wanted, query) for wanted in sets for query in queries]
    is_stored = np.array([found is not None for found in answering.stored(prompts)]).reshape(len(sets), -1)
    # A cell of which only some answers are missing may have lost just a few, so half of them must be.
    unanswered = [wanted for wanted, row in zip(sets, is_stored, strict=True) if row.mean() < 0.5]
    pictures = pictures_used(examples, unanswered)
    cast("CachingEngine", answering.answerer).encode_images(pictures)
    return pictures
