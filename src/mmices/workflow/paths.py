"""Where each file of the pipeline lies. The rules in workflow/rules spell the same paths with wildcards.

A path holds a fingerprint of all that goes into its file: config, code and the user's own files. So a file
that exists is current, whatever Snakemake remembers.
"""

import re
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from mmices.backends.backend import backend_for
from mmices.cells import Cell, View, draft_of
from mmices.config.schema import Config
from mmices.datasets.drawn import DRAWN
from mmices.datasets.sources import Source, image_stamps, locate
from mmices.download.weights import Kind, pin_file
from mmices.features.modalities import ENCODER_OF, Modality
from mmices.files import RESULTS, WORK, digest
from mmices.models.family import family_of
from mmices.prompts.order import PromptSet
from mmices.prompts.prompt import Protocol
from mmices.results import GENERATIONS, SCORES, file_stem
from mmices.selection.configured import Selection, method_of
from mmices.selection.method import Method
from mmices.source import FINGERPRINT_DIGITS
from mmices.tasks import TASKS
from mmices.workflow.code import StageCode

Function = TypeVar("Function", bound=Callable[..., Any])

_OF_SCORING = {"metric", "breakdown", "length"}  # among a dataset's options
BATCHES = WORK / "batches"
LOGGED = WORK / "logged"
DRAWN_LISTS = {layout: WORK / "downloads" / f"{layout}.list" for layout in DRAWN}


def _remembered(method: Function) -> Function:
    """Caches a method's results on its instance."""

    @wraps(method)
    def lookup(self: Any, *arguments: Any) -> Any:
        memory = self.__dict__.setdefault(f"_{method.__name__}_results", {})
        if arguments not in memory:
            memory[arguments] = method(self, *arguments)
        return memory[arguments]

    return cast(Function, lookup)


class Paths:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.code = StageCode(config)
        # The way back from a rule's wildcards: the cell, view, model or weights that each fingerprint was made for.
        self.owners: dict[str, Any] = {}
        self._image_stamps = cache(image_stamps)

    def fingerprint(self, owner: object, *ingredients: object) -> str:
        fingerprint = digest(*ingredients)[:FINGERPRINT_DIGITS]
        self.owners.setdefault(fingerprint, owner)
        return fingerprint

    # Downloads

    @_remembered
    def source(self, view: View) -> Source:
        return locate(self.config.datasets, self.config.downloads, view, self._image_stamps)

    def download(self, archive: str) -> Path:
        downloads = self.config.downloads
        fingerprint = self.fingerprint(archive, archive, downloads.folder, downloads.archives[archive].into)
        return WORK / "downloads" / f"{_slug(archive)}.{fingerprint}.txt"

    def downloads(self, view: View) -> list[Path]:
        source = self.source(view)
        drawn = DRAWN_LISTS.get(source.dataset.layout)
        return [drawn] if drawn else list(map(self.download, source.archives))

    @_remembered
    def pin(self, location: str, kind: Kind) -> Path:
        return pin_file(location, kind)

    @_remembered
    def weights(self, location: str, kind: Kind) -> Path:
        fingerprint = self.fingerprint((location, kind), self.pin(location, kind))
        return WORK / "weights" / f"{_slug(location)}.{fingerprint}.json"

    def locations(self, model: str) -> list[tuple[str, Kind]]:
        """Of a model's weights, in its family's order."""
        options = self.config.models[model]
        return list(family_of(options).locations(options).values())

    def encoder(self, cell: Cell, modality: Modality) -> tuple[str, Kind]:
        if ENCODER_OF[modality] == "image":
            return str(cell.image_encoder), "clip"
        return str(cell.text_encoder), "folder"

    def modalities(self, cell: Cell) -> tuple[Modality, ...]:
        """Whose features its selection reads."""
        features = self.method(cell).features
        return (*features, "image") if "cross" in features else features

    def environment(self, requirements: str) -> Path:
        return WORK / "environments" / f"{Path(requirements).stem}.txt"

    # Examples, features and selections

    @_remembered
    def examples(self, view: View) -> Path:
        source = self.source(view)
        options = source.dataset.model_dump(
            exclude={*_OF_SCORING, "instruction", "max_new_tokens", "answer_by", "size", "image_url"}
        )
        fingerprint = self.fingerprint(view, self.code.examples.digest, view.name, options, source.version)
        return WORK / "examples" / f"{view.name}.{fingerprint}.parquet"

    def features(self, cell: Cell, modality: Modality) -> Path:
        encoder = self.weights(*self.encoder(cell, modality))
        name = f"{modality}.{encoder.stem}.{self.code.features.digest}.npy"
        return WORK / "features" / self.examples(cell.view).stem / name

    def draft_features(self, cell: Cell) -> Path | None:
        if (draft := draft_of(cell)) is None:
            return None
        drafts = self.drafts(draft).relative_to(WORK / "drafts").with_suffix("")
        return WORK / "draft-features" / drafts / self.features(cell, "text").name.removeprefix("text.")

    def all_features(self, cell: Cell) -> dict[str, Path]:
        found = {f"{modality}_features": self.features(cell, modality) for modality in self.modalities(cell)}
        if drafted := self.draft_features(cell):
            found["draft_features"] = drafted
        return found

    def method(self, cell: Cell) -> Method:
        return method_of(self.config.methods[cell.method])

    def choice(self, cell: Cell, shots: int) -> Selection:
        """What the selection stage is asked for."""
        # A cell without demonstrations has no seed, and shows none of those in its prompt file.
        seed = (cell.seed or 0) if self.method(cell).seeded else None
        options = self.config.methods[cell.method]
        return Selection(cell.method, options, shots, cell.one_per_image, cell.k, seed, cell.own_image)

    @_remembered
    def ranking(self, cell: Cell) -> str:
        """Equal for cells that take prefixes of one ranking. A user's function may choose anew for each shot count."""
        options = self.config.methods[cell.method]
        choice = self.choice(cell, cell.demonstrations if options.function else 0)
        return self.fingerprint(
            cell,
            self.code.selection(cell.method).digest,
            cell.method,
            options.model_dump(exclude={"order", "one_per_image"}),
            [choice.shots, choice.one_per_image, choice.k, choice.seed, choice.own_image],
            self.examples(cell.view),
            self.all_features(cell),
        )

    def selection(self, cell: Cell, shots: int) -> Path:
        name = f"k-{cell.k or 'all'}.{shots}-shot.{self.ranking(cell)}.npy"
        return WORK / "selections" / cell.view.name / cell.method / name

    # Prompts and answers

    @_remembered
    def _prompts(self, cell: Cell) -> str:
        setting = [cell.setting, self.config.settings.get(cell.setting), self.code.prompts(cell.setting).digest]
        return self.fingerprint(cell, setting, self.ranking(cell), cell.seed)

    def prompt_set(self, cell: Cell, shots: int | None = None) -> PromptSet:
        """From a file of `shots` demonstrations a query, by default just as many as the cell shows."""
        name = f"{cell.setting}.{shots or cell.demonstrations or 1}-shot.{self._prompts(cell)}.parquet"
        file = WORK / "prompts" / cell.view.name / cell.method / name
        order = cell.order or self.method(cell).order
        return PromptSet(file, cell.demonstrations, cell.shots > 0, order, cell.seed, self._protocol(cell))

    def _protocol(self, cell: Cell) -> Protocol:
        dataset = self.config.datasets[cell.view.dataset]
        model = self.config.models[cell.model]
        is_papers = dataset.protocol == "paper" and family_of(model).in_paper
        by_likelihood = TASKS[dataset.task].has_choices and getattr(dataset, "answer_by", None) == "likelihood"
        ranks = by_likelihood and backend_for(model).ranks
        return Protocol(is_papers, dataset.instruction, dataset.max_new_tokens, ranks, dataset.chat_turns)

    @_remembered
    def model(self, name: str) -> Path:
        options = self.config.models[name]
        weights = [self.weights(*location) for location in self.locations(name)]
        settings = options.model_dump(exclude={"billions", "zero_shot_demonstrations"})
        fingerprint = self.fingerprint(name, self.code.inference(name).digest, name, settings, weights)
        return WORK / "models" / f"{name}.{fingerprint}.json"

    @_remembered
    def answers(self, cell: Cell) -> str:
        return self.fingerprint(cell, self.model(cell.model), cell.name, self.prompt_set(cell))

    def batch(self, model: str, view: View, name: str) -> Path:
        return BATCHES / model / view.name / f"{name}.json"

    @_remembered
    def drafts(self, draft: Cell) -> Path:
        fingerprint = self.fingerprint(draft, self.code.drafts.digest, self.answers(draft))
        return WORK / "drafts" / draft.model / draft.view.name / f"{draft.shots}-shot.{fingerprint}.json"

    # Results

    @_remembered
    def metric(self, view: View) -> Path:
        options = self.config.datasets[view.dataset].model_dump(include=_OF_SCORING)
        fingerprint = self.fingerprint(view, self.code.scores(view.dataset).digest, self.examples(view), options)
        return WORK / "metrics" / f"{view.name}.{fingerprint}.json"

    @_remembered
    def scores(self, cell: Cell) -> Path:
        fingerprint = self.fingerprint(cell, self.answers(cell), self.metric(cell.view))
        return SCORES / f"{file_stem(cell)}.{fingerprint}.parquet"

    def generations(self, cell: Cell) -> Path:
        return GENERATIONS / self.scores(cell).name

    def is_scored(self, cell: Cell) -> bool:
        return self.scores(cell).exists() and self.generations(cell).exists()

    @_remembered
    def probe(self, cell: Cell) -> Path:
        code = self.code.probe(cell.model).digest
        fingerprint = self.fingerprint(cell, code, self.answers(cell), self.config.paper.probe_queries)
        return RESULTS / "probes" / cell.model / f"{cell.view.name}.{fingerprint}.json"

    def findings(self, purpose: str, model: str) -> Path:
        """Of `verify` or `adopt`."""
        return RESULTS / purpose / f"{model}.json"

    def logged(self, model: str) -> Path:
        return LOGGED / f"{model}.json"


def _slug(location: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", "/".join(Path(location).parts[-2:]))[-60:].strip("-") or "local"
