"""What happens before a model answers: checks that need no GPU, then encoding the images."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from mmices.datasets.examples import Examples
from mmices.errors import InputError
from mmices.files import read_record, write_record, write_text
from mmices.inference.answering import Answering
from mmices.inference.batch import Batch
from mmices.models.model import Model
from mmices.picture import Picture
from mmices.prompts.files import longest_prompts, pictures_used, read_prompt
from mmices.prompts.order import PromptSet

if TYPE_CHECKING:
    from mmices.backends.engines.fast import FastEngine

_QUERIES_LOOKED_UP = 8


def write_batch(content: Batch, batch: Path) -> None:
    """After tokenising each prompt file's longest prompts. Inference checks every prompt again as it comes."""
    model = Model.load(content.model)
    if model.family.prompter:
        examples = Examples(content.examples)
        by_length = sorted(content.cells.values(), key=lambda cell: cell.prompts.demonstrations)
        longest_per_file = {cell.prompts.file: cell for cell in by_length}
        for cell in longest_per_file.values():
            try:
                for prompt in longest_prompts(examples, cell.prompts, 4):
                    model.prompter.fit(prompt)
            except InputError as error:
                raise InputError(f"{cell.name}: {error}") from None
    write_record(batch, content)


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
    queries = np.unique(np.linspace(0, examples.query_count - 1, _QUERIES_LOOKED_UP).astype(int)).tolist()
    prompts = [read_prompt(examples, wanted, query) for wanted in sets for query in queries]
    is_stored = np.array([found is not None for found in answering.stored(prompts)]).reshape(len(sets), -1)
    # A cell of which only some answers are missing may have lost just a few, so half of them must be.
    unanswered = [wanted for wanted, row in zip(sets, is_stored, strict=True) if row.mean() < 0.5]
    pictures = pictures_used(examples, unanswered)
    cast("FastEngine", answering.answerer).encode_images(pictures)
    return pictures
