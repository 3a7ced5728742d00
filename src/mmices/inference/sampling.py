"""A seeded sample of a model's prompts, written out whole, for the jobs that examine the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmices.datasets.examples import Examples
from mmices.draws import sample, subset
from mmices.files import read_record, write_record
from mmices.inference.batch import DatasetPrompts
from mmices.inference.preparation import with_limits
from mmices.models.model import Model
from mmices.prompts.files import read_prompt
from mmices.prompts.prompt import Prompt
from mmices.source import Code


@dataclass(frozen=True)
class DatasetSample:
    name: str
    prompts: list[Prompt]
    answers: list[list[str]]
    metric: Path | None


@dataclass(frozen=True)
class PromptSample:
    model: Path
    datasets: list[DatasetSample]
    code: Code  # that the run was planned with

    @property
    def prompts(self) -> list[Prompt]:
        return [prompt for dataset in self.datasets for prompt in dataset.prompts]


def sample_prompts(model: Path, datasets: Sequence[DatasetPrompts], size: int, code: Code, prompts: Path) -> None:
    """An equal share from each dataset, and at least the two queries that CIDEr needs."""
    share = max(2, size // len(datasets))
    loaded = Model.load(model)
    write_record(prompts, PromptSample(model, [_sample(loaded, dataset, share) for dataset in datasets], code))


def _sample(model: Model, dataset: DatasetPrompts, size: int) -> DatasetSample:
    examples = Examples(dataset.examples)
    sets = with_limits(model, examples, dataset.sets)
    available = len(dataset.sets) * examples.query_count
    if len(dataset.sets) == 1:  # by id, so that the choice does not depend on the images
        drawn = subset(examples.queries["id"].to_pylist(), size, "probe")
    else:
        drawn = sample(available, min(size, available), "sample")
    places = [divmod(number, examples.query_count) for number in drawn]
    prompts = [read_prompt(examples, sets[cell], query) for cell, query in places]
    answers = examples.queries["answers"].take([query for _, query in places]).to_pylist()
    return DatasetSample(dataset.name, prompts, answers, dataset.metric)


def read_sample(prompts: Path) -> PromptSample:
    found = read_record(prompts, PromptSample)
    found.code.require_unchanged()
    return found
