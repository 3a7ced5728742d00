"""The whole configuration: methods, experiments, and the references between its parts."""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mmices.config.base import Count, Location, Name, Several, Strict, UserPath
from mmices.config.datasets import Dataset, Downloads, Published
from mmices.config.models import Model
from mmices.errors import suggestion

Order = Literal["nearest-first", "nearest-last", "shuffled"]
Setting = Literal[
    "standard",
    "no-demo-images",
    "blank-demo-images",
    "no-query-image",
    "blank-query-image",
    "other-answer",
    "random-question",
    "random-words",
]
Base = Literal["random", "fixed", "rices", "text", "mmices", "text-image", "weighted", "mmr"]
Shots = Annotated[int, Field(ge=0, le=1024)]
Seed = Annotated[int, Field(ge=0)]


class Encoders(Strict):
    image: Location | None = None
    text: Location | None = None


class Method(Strict):
    """A way to choose demonstrations: a built-in one, a Python function, or lists from a file."""

    base: Base | None = None
    function: Location | None = None
    file: UserPath | None = None
    order: Order | None = None
    one_per_image: bool = False
    weight: Annotated[float, Field(ge=0, le=1)] = 0.5
    features: tuple[Literal["image", "text"], ...] = ("image", "text")
    seeded: bool = True

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.base, self.function, self.file)) != 1:
            raise ValueError("give exactly one of base, function and file")
        if self.function is not None and not self.function.rpartition(":")[0]:
            raise ValueError("write function as FILE.py:NAME or MODULE:NAME")
        return self


class Scope(Strict):
    """What experiments and the paper's targets both choose."""

    models: Several[str]
    datasets: Several[str]
    shots: Several[Shots]
    seeds: Several[Seed] = (0,)
    max_queries: Count | None = None
    max_support: Count | None = None
    encoders: Encoders = Encoders()


class Experiment(Scope):
    methods: Several[str]
    settings: Several[Setting] = ("standard",)
    k: Several[Count] = (200,)
    draft_shots: Several[Shots] = (32,)
    order: Several[Order] | None = None
    one_per_image: bool = False
    baseline: str | None = None


class Paper(Scope):
    ablation_seeds: Several[Seed]
    k: Count
    k_ablation: Several[Count]
    draft_shots: Shots
    probe_queries: Count


class Slurm(Strict):
    partition: str | None = None
    account: str | None = None
    gpu_type: str | None = None
    cpus: Count
    tflops: Annotated[float, Field(gt=0)]
    job_minutes: Annotated[float, Field(gt=0)]
    max_minutes: Count


class Tracking(Strict):
    uri: str | None = None
    experiment: str


class Verify(Strict):
    targets: Several[str] | None = None
    prompts: Count


class Config(Strict):
    encoders: Encoders
    datasets: dict[Name, Dataset]
    models: dict[Name, Model]
    methods: dict[Name, Method]
    experiments: dict[Name, Experiment]
    paper: Paper
    downloads: Downloads
    slurm: Slurm
    mlflow: Tracking
    verify: Verify

    @model_validator(mode="after")
    def _references(self) -> Self:
        scopes: dict[str, Scope] = {f"experiments.{name}": scope for name, scope in self.experiments.items()}
        for key, scope in (scopes | {"paper": self.paper}).items():
            _require(f"{key}.models", scope.models, self.models)
            _require(f"{key}.datasets", scope.datasets, self.datasets)
            if isinstance(scope, Experiment):
                _require(f"{key}.methods", scope.methods, self.methods)
                _require(f"{key}.baseline", filter(None, [scope.baseline]), scope.methods)
        for name, dataset in self.datasets.items():
            if isinstance(dataset, Published):
                _require(f"datasets.{name}", dataset.archives + dataset.image_archives, self.downloads.archives)
                _require(f"datasets.{name}.images_of", filter(None, [dataset.images_of]), self.datasets)
                if dataset.path is None and not dataset.archives:
                    raise ValueError(f"datasets.{name}: give path, the folder that holds its annotation files")
        if self.encoders.image is None or self.encoders.text is None:
            raise ValueError("encoders: image and text must both be set")
        return self


def _require(key: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{key}: unknown name '{name}'; {suggestion(name, known)}")
