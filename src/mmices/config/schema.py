"""The whole configuration: methods, experiments, and the references between its parts."""

from collections.abc import Collection, Iterable
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from mmices.cells import Order
from mmices.errors import require_known
from mmices.metrics.metrics import METRICS
from mmices.models.family import families
from mmices.options.base import Count, Location, Name, Several, Strict
from mmices.options.datasets import Dataset, Downloads, Published
from mmices.options.methods import MethodOptions, SettingOptions
from mmices.options.models import ModelOptions
from mmices.prompts.settings import SETTINGS
from mmices.selection.methods import METHODS


def _family(given: Any) -> str | None:
    return given.get("family") if isinstance(given, dict) else getattr(given, "family", None)


if TYPE_CHECKING:
    AnyModel = ModelOptions
else:
    AnyModel = Annotated[
        reduce(or_, (Annotated[family.options, Tag(name)] for name, family in families().items())),
        Discriminator(
            _family, custom_error_type="family", custom_error_message=f"give family: {', '.join(families())}"
        ),
    ]

SettingName = Annotated[str, AfterValidator(lambda name: name.lower() if name.lower() in SETTINGS else name)]
Shots = Annotated[int, Field(ge=0, le=1024)]
Seed = Annotated[int, Field(ge=0)]


class Encoders(Strict):
    image: Location | None = None
    text: Location | None = None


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
    settings: Several[SettingName] = ("standard",)
    k: Several[Count] = (200,)
    draft_shots: Several[Shots] | None = None  # by default the method's
    order: Several[Order] | None = None
    one_per_image: bool = False
    own_image: Literal["exclude", "allow"] = "exclude"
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
    gpu_type: Annotated[str, Field(pattern=r"^[\w.+-]+$")] | None = None
    qos: str | None = None
    constraint: str | None = None
    extra: str | None = None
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
    models: dict[Name, AnyModel]
    methods: dict[Name, MethodOptions]
    settings: dict[Name, SettingOptions] = Field(default_factory=dict)
    experiments: dict[Name, Experiment]
    paper: Paper
    downloads: Downloads
    slurm: Slurm
    image_cache_gigabytes: Annotated[float, Field(ge=0)] | None = None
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
                _require(f"{key}.settings", scope.settings, [*SETTINGS, *self.settings])
                _require(f"{key}.baseline", filter(None, [scope.baseline]), scope.methods)
        for name, method in self.methods.items():
            _require(f"methods.{name}.base", filter(None, [method.base]), METHODS)
        if taken := self.settings.keys() & SETTINGS.keys():
            raise ValueError(f"settings.{min(taken)}: that name is taken by a built-in setting")
        for name, dataset in self.datasets.items():
            _require(f"datasets.{name}.metric", (one for one in dataset.metric or () if ":" not in one), METRICS)
            if isinstance(dataset, Published):
                _require(f"datasets.{name}", dataset.archives + dataset.image_archives, self.downloads.archives)
                _require(f"datasets.{name}.images_of", filter(None, [dataset.images_of]), self.datasets)
        if self.encoders.image is None or self.encoders.text is None:
            raise ValueError("encoders: image and text must both be set")
        return self


def _require(key: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        require_known(name, known, key)
