"""Reading a dataset in any layout."""

from mmices.datasets.drawn import DRAWN
from mmices.datasets.embedded import EmbeddedPictures
from mmices.datasets.example import Example, Sides
from mmices.datasets.published import read_published
from mmices.datasets.rows import read_rows
from mmices.datasets.vl_icl import read_vl_icl
from mmices.errors import InputError
from mmices.options.datasets import Dataset, Drawn, RowFiles, VlIcl
from mmices.records import require_unique


def read_dataset(dataset: Dataset, embedded: EmbeddedPictures | None = None) -> Sides:
    if isinstance(dataset, RowFiles):
        sides = read_rows(dataset, embedded or EmbeddedPictures())
    elif isinstance(dataset, VlIcl):
        sides = read_vl_icl(dataset)
    elif isinstance(dataset, Drawn):
        sides = DRAWN[dataset.layout].examples()
    else:
        sides = read_published(dataset)
    for side in sides:
        require_unique((example.id, example.place) for example in side)
    _require_answers(*sides)
    return sides


def _require_answers(support: list[Example], queries: list[Example]) -> None:
    """A test split has none at all. Where only some are missing, a score would mislead."""
    is_test_split = not any(query.answers for query in queries)
    for example in support if is_test_split else support + queries:
        if not example.answers:
            raise InputError(f"{example.place}: '{example.id}' has no answers")
