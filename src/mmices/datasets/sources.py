"""Which files a view reads, and which of them have to be downloaded."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from mmices.cells import View
from mmices.datasets.example import Example
from mmices.datasets.layouts import read_dataset
from mmices.datasets.rows import row_files
from mmices.datasets.vl_icl import vl_icl_files
from mmices.errors import InputError
from mmices.files import LOGS, RESULTS, content_stamp, digest, stamp
from mmices.options.datasets import Dataset, Downloads, Drawn, Gqa, Karpathy, Published, RowFiles, Size, VlIcl, Vqa
from mmices.tasks import TASKS

FEW_IMAGES = 5_000  # up to here, images are fetched singly rather than as archives
_PICTURES_SAMPLED = 200
_KARPATHY_ARCHIVE = "caption_datasets.zip"
_KARPATHY_FILE = "dataset_coco.json"


@dataclass(frozen=True)
class Source:
    """A dataset with every folder filled in. `version` changes whenever one of its files does."""

    dataset: Dataset
    version: str
    size: Size
    files: tuple[Path, ...] = ()  # the user's own annotation files
    archives: tuple[str, ...] = ()
    image_url: str | None = None
    some_images: tuple[str, ...] = ()  # paths, from which to judge their sizes


def image_stamps(folder: Path) -> str:
    """Stamps of all images below a folder: listing them is far quicker than parsing the annotations."""
    stamps = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        # An image may have any suffix. Only the working folder is full of other files that change with every run.
        images = [name for name in names if not name.startswith(".") and not name.lower().endswith(".json")]
        if Path.cwd().samefile(parent):
            folders[:] = [name for name in folders if name not in (RESULTS.name, LOGS.name)]
            images = [name for name in images if Path(name).suffix.lower() in Image.registered_extensions()]
        stamps += [name + stamp(f"{parent}/{name}") for name in sorted(images)]
    return digest(stamps)


def locate(
    datasets: Mapping[str, Dataset], downloads: Downloads, view: View, stamps: Callable[[Path], str] = image_stamps
) -> Source:
    """`stamps` may remember its answers, since datasets share folders."""
    dataset = datasets[view.dataset]
    if isinstance(dataset, Published):
        return _published(datasets, downloads, view, stamps)
    if isinstance(dataset, Drawn):
        return Source(dataset, "", _capped(_size_of(*read_dataset(dataset)), view))

    if isinstance(dataset, VlIcl):
        files = vl_icl_files(dataset)
    else:
        files = [file for one in (dataset.support, dataset.queries, dataset.source) if one for file in row_files(one)]
    size = Size(support=200, queries=50, images=100)
    images: list[str] = []
    with suppress(InputError):  # the examples stage reports it
        support, queries = read_dataset(dataset)
        images = sorted({image for example in support + queries for image in example.images})
        size = _size_of(support, queries)
        if TASKS[dataset.task].has_choices and isinstance(dataset, RowFiles):
            choices = queries[0].choices or dataset.choices or {example.answers[0] for example in support}
            size = size.model_copy(update={"choices": len(choices)})
    # In an imagefolder the pictures' own paths are the rows.
    version = digest(list(map(content_stamp, files)), images, list(map(stamp, images)))
    sample = tuple(images[:: len(images) // _PICTURES_SAMPLED + 1])
    return Source(dataset, version, _capped(size, view), tuple(files), some_images=sample)


def _size_of(support: list[Example], queries: list[Example]) -> Size:
    query_images = {image for example in queries for image in example.images}
    images = query_images.union(*(example.images for example in support))
    pictures = max(len(example.images) for example in queries)
    return Size(
        support=len(support),
        queries=len(queries),
        images=len(images),
        query_images=len(query_images),
        pictures=pictures,
    )


def _published(
    datasets: Mapping[str, Dataset], downloads: Downloads, view: View, stamps: Callable[[Path], str]
) -> Source:
    dataset = datasets[view.dataset]
    assert isinstance(dataset, Vqa | Gqa | Karpathy)

    def folder_of(archive: str) -> Path:
        return downloads.folder / downloads.archives[archive].into

    if dataset.path is None and not dataset.archives:
        raise InputError(f"datasets.{view.dataset}: give path, the folder that holds its annotation files")
    archives = [] if dataset.path else list(dataset.archives)
    path = dataset.path or folder_of(dataset.archives[0])
    owner = datasets[dataset.images_of] if dataset.images_of else dataset
    if not isinstance(owner, Published):
        raise InputError(f"datasets.{view.dataset}.images_of: '{dataset.images_of}' is not in a published layout")
    beside = isinstance(dataset, Vqa) and dataset.path and (path / dataset.support.image).parent.is_dir()
    below = dataset.image_folder and (path / dataset.image_folder).is_dir() and path / dataset.image_folder
    own_images = dataset.images or below or (path if beside else None) or owner.images or owner.path
    images = own_images or path
    image_url = None
    if own_images is None and owner.image_archives:
        images = folder_of(owner.image_archives[0])
        few = view.max_queries and view.max_support and view.max_queries + view.max_support <= FEW_IMAGES
        if few and owner.image_url:
            image_url = downloads.mirror or owner.image_url
        else:
            archives += owner.image_archives
    filled: dict[str, Path] = {"path": path, "images": images}
    own_files = [path / name for name in _annotation_files(dataset)] if dataset.path else []
    if isinstance(dataset, Vqa) and dataset.karpathy_filter:
        near = [folder / _KARPATHY_FILE for folder in (dataset.path, own_images, owner.path) if folder]
        if splits := dataset.karpathy or next((file for file in near if file.exists()), None):
            own_files.append(splits)
        else:
            archives.append(_KARPATHY_ARCHIVE)
        filled["karpathy"] = splits or folder_of(_KARPATHY_ARCHIVE) / _KARPATHY_FILE
    version = digest(
        list(map(content_stamp, own_files)),
        [downloads.archives[name].sha256 or downloads.archives[name].url for name in archives],
        own_images and stamps(own_images),
    )
    size = dataset.size or _size_from_bytes(own_files)
    located = dataset.model_copy(update=filled)
    return Source(located, version, _capped(size, view), tuple(own_files), tuple(archives), image_url)


def _annotation_files(dataset: Vqa | Gqa | Karpathy) -> list[Path]:
    if isinstance(dataset, Vqa):
        return [
            file for side in (dataset.support, dataset.queries) for file in (side.questions, side.annotations) if file
        ]
    if isinstance(dataset, Gqa):
        return [dataset.support, dataset.queries]
    return [dataset.splits, *filter(None, [dataset.references])]


def _size_from_bytes(files: list[Path]) -> Size:
    """A generous guess: no layout spends under 500 bytes on an example."""
    examples = max(1, sum(file.stat().st_size for file in files if file.is_file()) // 500)
    return Size(support=examples, queries=max(1, examples // 5), images=examples)


def _capped(size: Size, view: View) -> Size:
    support = min(size.support, view.max_support or size.support)
    queries = min(size.queries, view.max_queries or size.queries)
    images = min(size.images, (support + queries) * size.pictures)
    query_images = min(queries * size.pictures, size.query_images or queries)
    return size.model_copy(
        update={"support": support, "queries": queries, "images": images, "query_images": query_images}
    )
