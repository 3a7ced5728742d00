"""Where a dataset's files are, in each layout."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from mmices.options.base import Count, Keyword, Name, Strict, TaskName, UserPath

_ANY_CASE = BeforeValidator(lambda name: str(name).lower())


class DatasetOptions(Strict):
    """What a dataset in any layout may set."""

    metric: Keyword | None = None
    instruction: str | None = None  # once, before the demonstrations
    max_new_tokens: Count | None = None
    protocol: Literal["own", "paper"] = "own"  # `paper`: the Flamingos get its limits and cuts; only exact copies count


class RowFiles(DatasetOptions):
    """A user's own JSONL, CSV or Parquet files."""

    layout: Literal["rows"] = "rows"
    task: TaskName
    support: UserPath
    queries: UserPath
    images: UserPath = Path()


class Scenes(DatasetOptions):
    """Generated drawings, for trying the workflow."""

    layout: Literal["scenes"]
    task: Annotated[Literal["vqa"], _ANY_CASE] = "vqa"


class Size(Strict):
    """Rough counts, for planning jobs before the files exist."""

    support: Count
    queries: Count
    images: Count
    query_images: Count | None = None


class Published(DatasetOptions):
    """A dataset in a published layout. Without `path` or `images`, the archives are downloaded instead."""

    path: UserPath | None = None
    images: UserPath | None = None
    archives: tuple[str, ...] = ()
    image_archives: tuple[str, ...] = ()
    image_url: str | None = None
    images_of: Name | None = None
    as_stored: bool = False
    size: Size | None = None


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
    | Annotated[Scenes, Tag("scenes")]
    | Annotated[Vqa, Tag("vqa")]
    | Annotated[Gqa, Tag("gqa")]
    | Annotated[Karpathy, Tag("karpathy")],
    Discriminator(
        _layout, custom_error_type="layout", custom_error_message="layout must be rows, vqa, gqa, karpathy or scenes"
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
