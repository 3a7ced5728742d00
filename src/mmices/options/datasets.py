"""Where a dataset's files are, in each layout."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, StringConstraints, Tag, model_validator

from mmices.errors import require_known
from mmices.options.base import Count, Keyword, Name, Several, Strict, TaskName, UserPath
from mmices.tasks import TASKS

_ANY_CASE = BeforeValidator(lambda name: str(name).lower())
_OUR_COLUMNS = ("id", "image", "question", "answers", "captions", "choices")
_Column = Annotated[Keyword, AfterValidator(lambda name: require_known(name, _OUR_COLUMNS))]
_Choice = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
MetricName = Annotated[str, AfterValidator(lambda name: name if ":" in name else name.lower())]  # or a function


class DatasetOptions(Strict):
    """What a dataset in any layout may set."""

    metric: Several[MetricName] | None = None  # the first leads
    breakdown: Several[str] | None = None  # columns
    instruction: str | None = None  # once, before the demonstrations
    max_new_tokens: Count | None = None
    protocol: Literal["own", "paper"] = "own"  # `paper`: the Flamingos get its limits and cuts; only exact copies count

    chat_turns: ClassVar[Literal["many", "one"]] = "many"  # unless the model says otherwise
    has_imageless_demonstrations: ClassVar[bool] = True  # at 0 shots, for the models that take them

    @property
    def benchmark_task(self) -> str | None:
        """Of VL-ICL Bench, whose draws and metric depend on it."""
        return None

    @property
    def reads_as_stored(self) -> bool:
        """Whether pictures are never rotated, as in the code that the dataset's published scores come from."""
        return False

    @property
    def finds_near_copies(self) -> bool:
        """Whether a re-saved or resized copy of a query's picture counts as its own."""
        return self.protocol != "paper"

    @property
    def per_shot(self) -> int | None:
        """Demonstrations, if more than one."""
        return None


class RowFiles(DatasetOptions):
    """A user's own JSON, CSV or Parquet files, or imagefolders."""

    layout: Literal["rows"] = "rows"
    task: TaskName
    support: UserPath | None = None
    queries: UserPath | None = None
    source: UserPath | None = None  # one split, to be divided into those two
    query_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    images: UserPath = Path()
    columns: dict[_Column, Several[str]] = Field(default_factory=dict)  # ours: theirs
    question: str | None = None  # for rows without one
    group: str | None = None  # a column; demonstrations come from rows with the query's value in it
    choices: Several[_Choice] | None = None
    answer_by: Literal["likelihood", "generation"] = "likelihood"
    length: Literal["sum", "mean"] = "sum"  # of the log-probabilities of a choice's tokens

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        given = {key for key in ("support", "queries", "source") if getattr(self, key)}
        if given not in ({"support", "queries"}, {"source"}):
            raise ValueError("give support and queries, or else source")
        task = TASKS[self.task]
        needs = {"query_share": (self.source, "`source`"), "question": (task.has_question, "a task with questions")}
        needs |= dict.fromkeys(("choices", "answer_by", "length"), (task.has_choices, "`task: choice`"))
        for key, (is_met, what) in needs.items():
            if key in self.model_fields_set and not is_met:
                raise ValueError(f"{key} needs {what}")
        for ours, theirs in self.columns.items():
            if len(theirs) > 1 and ours != "image":
                raise ValueError(f"columns.{ours} names one column; only image may have several")
        return self


class Drawn(DatasetOptions):
    """Pictures that the program draws."""

    layout: Literal["scenes", "operators"]
    task: Annotated[Literal["vqa"], _ANY_CASE] = "vqa"


class VlIcl(DatasetOptions):
    """A task of VL-ICL Bench, with that benchmark's limit, metric and lack of an instruction."""

    layout: Literal["vl-icl"]
    task: Annotated[Literal["vqa"], _ANY_CASE] = "vqa"
    path: UserPath  # holds a folder for each task
    name: Literal["operator_induction", "operator_induction_interleaved", "clevr", "textocr", "open_mi", "matching_mi"]
    metric: Several[MetricName] | None = ("vl-icl",)
    instruction: str | None = ""
    max_new_tokens: Count | None = 15

    chat_turns = "one"
    has_imageless_demonstrations = False

    @property
    def benchmark_task(self) -> str | None:
        return self.name

    @property
    def reads_as_stored(self) -> bool:
        return True

    @property
    def finds_near_copies(self) -> bool:
        return False

    @property
    def per_shot(self) -> int | None:
        return 2 if self.name in ("open_mi", "matching_mi") else None


class Size(Strict):
    """Rough counts, for planning jobs before the files exist."""

    support: Count
    queries: Count
    images: Count
    query_images: Count | None = None
    choices: int = 0  # per query
    pictures: int = 1  # per example


class Published(DatasetOptions):
    """A dataset in a published layout. Without `path` or `images`, the archives are downloaded instead."""

    path: UserPath | None = None
    images: UserPath | None = None
    archives: tuple[str, ...] = ()
    image_archives: tuple[str, ...] = ()
    image_url: str | None = None
    image_folder: str | None = None  # below `path`, where the publisher's archive unpacks its pictures
    images_of: Name | None = None
    as_stored: bool = False
    size: Size | None = None

    @property
    def reads_as_stored(self) -> bool:
        return self.as_stored


class VqaSide(Strict):
    questions: UserPath
    annotations: UserPath | None = None  # a test split has none
    image: str


class Vqa(Published):
    layout: Literal["vqa"]
    task: Annotated[Literal["vqa"], _ANY_CASE] = "vqa"
    support: VqaSide
    queries: VqaSide
    karpathy_filter: bool = False
    karpathy: UserPath | None = None


class Gqa(Published):
    layout: Literal["gqa"]
    task: Annotated[Literal["vqa"], _ANY_CASE] = "vqa"
    support: UserPath
    queries: UserPath


class Karpathy(Published):
    layout: Literal["karpathy"]
    task: Annotated[Literal["caption"], _ANY_CASE] = "caption"
    splits: UserPath
    references: UserPath | None = None
    support: str = "train"
    queries: str = "test"


def _layout(given: Any) -> str:
    return str(given.get("layout", "rows") if isinstance(given, dict) else getattr(given, "layout", "rows"))


Dataset = Annotated[
    Annotated[RowFiles, Tag("rows")]
    | Annotated[Drawn, Tag("scenes")]
    | Annotated[Drawn, Tag("operators")]
    | Annotated[VlIcl, Tag("vl-icl")]
    | Annotated[Vqa, Tag("vqa")]
    | Annotated[Gqa, Tag("gqa")]
    | Annotated[Karpathy, Tag("karpathy")],
    Discriminator(
        _layout, custom_error_type="layout", custom_error_message="layout must be rows, vqa, gqa, karpathy or vl-icl"
    ),
]


class Archive(Strict):
    """A zip file, and the folder under `downloads.folder` that it fills."""

    url: str
    into: str
    sha256: str | None = None
    megabytes: Count = 1
    members: tuple[str, ...] = ()  # take only these, by base name


class Downloads(Strict):
    folder: UserPath
    mirror: str | None = None
    archives: dict[str, Archive]
    weights: dict[str, Count] = Field(default_factory=dict)  # megabytes by hub id, for planning before they are there
