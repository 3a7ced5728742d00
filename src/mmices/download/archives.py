"""Fetching, checking and unpacking zip files."""

import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from mmices.errors import InputError
from mmices.files import atomic, file_sha256, write_text
from mmices.options.datasets import Archive, Downloads


def _origin_note(downloads: Downloads, name: str) -> Path:
    """Written once the whole archive is unpacked. It lies among the files, so deleting their folder removes it."""
    return downloads.folder / downloads.archives[name].into / f".{name}.unpacked"


def is_unpacked(downloads: Downloads, name: str) -> bool:
    return _origin_note(downloads, name).exists()


def provide_archive(downloads: Downloads, archive: str, listing: Path) -> None:
    """Download an archive unless its files are there, and list what its folder holds."""
    if not is_unpacked(downloads, archive):
        download_archive(downloads, archive)
    folder = downloads.folder / downloads.archives[archive].into
    write_text(listing, "".join(f"{entry}\n" for entry in sorted(folder.glob("[!.]*"))))


def archive_path(downloads: Downloads, name: str) -> Path:
    return downloads.folder / "archives" / name


def archive_url(downloads: Downloads, name: str) -> str:
    return f"{downloads.mirror.rstrip('/')}/{name}" if downloads.mirror else downloads.archives[name].url


def download_archive(downloads: Downloads, name: str) -> None:
    from mmices.download.http import fetch

    archive = downloads.archives[name]
    path = archive_path(downloads, name)
    ours = path.with_name(f".{name}.fetched")  # an archive that the user supplied is never deleted
    if not path.exists():
        ours.unlink(missing_ok=True)
        fetch(archive_url(downloads, name), path)
        ours.touch()
    try:
        if archive.sha256 and (found := file_sha256(path)) != archive.sha256.lower():
            raise ValueError(f"its SHA-256 is {found}, but the config expects {archive.sha256}")
        _unpack(path, archive, downloads.folder / archive.into)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        ours.unlink(missing_ok=True)
        refused = path.replace(path.with_name(f"{name}.refused"))
        raise InputError(
            f"{name} is refused: {error}. It was set aside as {refused}. "
            f"Run again to download it anew, or put a sound copy at {path}"
        ) from None
    write_text(_origin_note(downloads, name), archive.url + "\n")
    if ours.exists():
        path.unlink()
        ours.unlink()


def _unpack(path: Path, archive: Archive, folder: Path) -> None:
    with zipfile.ZipFile(path) as zipped:
        targets = {}
        for member in zipped.infolist():
            inner = PurePosixPath(member.filename.replace("\\", "/"))
            if inner.is_absolute() or ".." in inner.parts:
                raise ValueError(f"its member '{member.filename}' would land outside {folder}")
            if not member.is_dir() and (not archive.members or inner.name in archive.members):
                targets[folder / (inner.name if archive.members else inner)] = member
        if absent := [name for name in archive.members if folder / name not in targets]:
            raise ValueError(f"it does not contain {', '.join(absent)}")
        folder.mkdir(parents=True, exist_ok=True)
        size = sum(member.file_size for target, member in targets.items() if not target.exists())
        if size > shutil.disk_usage(folder).free:
            raise InputError(f"{path.name} unpacks to {size / 1e9:.1f} GB, more than is free in {folder}")
        for target, member in tqdm(targets.items(), f"Unpacking {path.name}", delay=1):
            with zipped.open(member) as source, atomic(target, sync=False) as partial, partial.open("wb") as copy:
                shutil.copyfileobj(source, copy)
