"""Where each result lives. A path holds a fingerprint of everything that goes into the file: config, code and the
stamps of the user's files. So a result is current exactly if its path exists, whatever Snakemake remembers.
"""

import ast
import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from mmices.cells import Cell, View, draft_of, traits
from mmices.config.models import Baseline
from mmices.config.schema import Config, Order
from mmices.datasets.sources import Source, image_stamps, locate
from mmices.download.weights import Kind, is_local, weight_files
from mmices.errors import InputError
from mmices.files import RESULTS, WORK, digest, stamp
from mmices.models.families import libraries, parts
from mmices.results import GENERATIONS, SCORES, file_stem
from mmices.versions import code_version, source_digest

Modality = Literal["image", "text"]
Method = TypeVar("Method", bound=Callable[..., Any])


def remembered(method: Method) -> Method:
    """Caches a method's results on its instance."""

    @wraps(method)
    def lookup(self: Any, *arguments: Any) -> Any:
        memory = self.__dict__.setdefault(f"_{method.__name__}_results", {})
        if arguments not in memory:
            memory[arguments] = method(self, *arguments)
        return memory[arguments]

    return cast(Method, lookup)


def encoders_of(cell: Cell) -> dict[Modality, str]:
    encoders: dict[Modality, str | None] = {"image": cell.image_encoder, "text": cell.text_encoder}
    return {kind: encoder for kind, encoder in encoders.items() if encoder}


def encoder_kind(modality: Modality) -> Kind:
    return "clip" if modality == "image" else "folder"


class Addresses:
    def __init__(self, config: Config) -> None:
        self.config, self._stamps = config, cache(image_stamps)

    @remembered
    def source(self, view: View) -> Source:
        return locate(self.config, view, self._stamps)

    @remembered
    def examples(self, view: View) -> Path:
        source = self.source(view)
        dataset = source.dataset.model_dump(exclude={"metric", "size", "image_url"})
        fingerprint = digest(code_version("examples"), dataset, source.version, view.max_queries, view.max_support)
        return WORK / "examples" / f"{view.name}.{fingerprint}.parquet"

    @remembered
    def weights(self, location: str, kind: Kind) -> Path:
        stamps = [(file, stamp(file)) for file in weight_files(Path(location))] if is_local(location) else None
        return RESULTS / "weights" / f"{digest(location, kind, stamps)}.json"

    @remembered
    def model(self, name: str) -> str:
        model = self.config.models[name]
        if isinstance(model, Baseline):
            return digest(model.rule)
        return digest(
            model.model_dump(exclude={"billions"}),
            [self.weights(*part) for part in parts(model).values()],
            libraries(model),
        )

    @remembered
    def features(self, view: View, modality: Modality, encoder: str, draft: Cell | None) -> Path:
        inputs = self.examples(view), self.weights(encoder, encoder_kind(modality)), draft and self.generations(draft)
        return WORK / "features" / f"{view.name}.{modality}.{digest(code_version('features'), inputs)}.npy"

    def order(self, cell: Cell) -> Order:
        return cell.order or traits(self.config.methods[cell.method]).order

    def selection_seed(self, cell: Cell) -> int | None:
        return cell.seed if traits(self.config.methods[cell.method]).seed else None

    @remembered
    def _method(self, name: str) -> str:
        method = self.config.methods[name]
        origin = _selector_version(method.function) if method.function else method.file and stamp(method.file)
        return digest(code_version("selection"), method.model_dump(exclude={"order", "one_per_image"}), origin)

    @remembered
    def selection(self, cell: Cell) -> str:
        """Equal for cells that take prefixes of one ranking. A user's function may choose anew for each shot count."""
        features = [self.features(cell.view, kind, encoder, None) for kind, encoder in encoders_of(cell).items()]
        if draft := draft_of(cell):
            features.append(self.features(cell.view, "text", cell.text_encoder, draft))  # type: ignore[arg-type]
        shots = cell.shots if self.config.methods[cell.method].function else None
        options = cell.k, self.selection_seed(cell), cell.one_per_image, shots
        return digest(self._method(cell.method), self.examples(cell.view), features, options)

    @remembered
    def prompts(self, cell: Cell) -> str:
        return digest(code_version("prompts"), self.selection(cell), cell.setting, cell.seed)

    def _answers(self, cell: Cell) -> str:
        return digest(
            code_version("generations"), self.model(cell.model), self.prompts(cell), cell.shots, self.order(cell)
        )

    @remembered
    def generations(self, cell: Cell) -> Path:
        return GENERATIONS / f"{file_stem(cell)}.{digest(self._answers(cell), cell.name)}.parquet"

    @remembered
    def scores(self, cell: Cell) -> Path:
        metric = self.config.datasets[cell.view.dataset].metric
        return SCORES / f"{file_stem(cell)}.{digest(code_version('scores'), self.generations(cell), metric)}.parquet"

    def probe(self, cell: Cell) -> Path:
        return (
            GENERATIONS / f"{file_stem(cell)}.probe.{digest(self._answers(cell), self.config.paper.probe_queries)}.json"
        )


def _imports(file: Path) -> set[str]:
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return names | {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module}


def _selector_version(function: str) -> list[str]:
    """Of the selector's file and the files beside it that it imports. Nothing is run."""
    source = function.rpartition(":")[0]
    file = Path(source)
    if not source.endswith(".py"):
        search = [".", *sys.path]
        for name in source.split("."):
            if (spec := PathFinder.find_spec(name, search)) is None:
                raise InputError(f"cannot find the module of the selector {function}")
            search, file = list(spec.submodule_search_locations or ()), Path(spec.origin or "")
    files = [file]
    try:
        for file in files:
            beside = (file.parent / f"{name.rpartition('.')[2]}.py" for name in sorted(_imports(file)))
            files += [other for other in beside if other.exists() and other not in files]
    except (OSError, SyntaxError) as error:
        raise InputError(f"cannot read {file}, for the selector {function}: {error}") from None
    return list(map(source_digest, files))
