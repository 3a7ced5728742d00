"""Resumable downloads over HTTP."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests
from tqdm import tqdm

from mmices.errors import InputError
from mmices.images import read_image

ATTEMPTS = 4  # in a row that bring nothing new
BACKOFF_SECONDS = 1.0
_TRANSIENT = {408, 429, 500, 502, 503, 504}


def fetch(url: str, path: Path, progress: bool = True) -> None:
    """Download to `path`, which appears only when complete. What an earlier attempt got is kept and continued."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    most = _size(partial)
    failures = 0  # in a row, without progress
    while True:
        try:
            _continue(url, partial, path.name if progress else None)
        except requests.RequestException as error:
            failures = 0 if _size(partial) > most else failures + 1
            most = max(most, _size(partial))
            is_lasting = error.response is not None and error.response.status_code not in _TRANSIENT
            if is_lasting or failures == ATTEMPTS:
                raise InputError(
                    f"could not download {url} ({_reason(error)}). "
                    f"Run again to resume, set downloads.mirror, or get the file yourself and put it at {path}"
                ) from None
            time.sleep(BACKOFF_SECONDS * 2**failures)
        else:
            partial.replace(path)
            return


def silence_of(url: str) -> str | None:
    """Why an address gives no file, if it gives none. Asks for one byte, since some servers refuse HEAD."""
    try:
        with requests.get(url, headers={"Range": "bytes=0-0"}, stream=True, timeout=15) as reply:
            reply.raise_for_status()
            return "a web page in place of the file" if "html" in reply.headers.get("Content-Type", "") else None
    except requests.RequestException as error:
        is_busy = error.response is not None and error.response.status_code == 429
        return None if is_busy else _reason(error)


def _reason(error: requests.RequestException) -> str:
    return type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _continue(url: str, partial: Path, label: str | None) -> None:
    have = _size(partial)
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
    with requests.get(url, headers=headers, stream=True, timeout=60) as reply:
        if reply.status_code == 416 and have:  # nothing lies beyond what we have
            if reply.headers.get("Content-Range") != f"bytes */{have}":
                partial.unlink()
                _continue(url, partial, label)
            return
        reply.raise_for_status()
        have = have if reply.status_code == 206 else 0  # a server may ignore the range
        total = have + int(reply.headers.get("Content-Length", 0))
        with (
            partial.open("ab" if have else "wb") as file,
            tqdm(
                desc=label, initial=have, total=total or None, unit="B", unit_scale=True, delay=1, disable=not label
            ) as bar,
        ):
            for chunk in reply.iter_content(1 << 16):
                bar.update(file.write(chunk))


def fetch_images(urls: Mapping[Path, str]) -> None:
    """Download many images at once, leaving those that are there and sound."""
    with ThreadPoolExecutor(16) as pool:
        for _ in tqdm(pool.map(_fetch_image, urls, urls.values()), "Downloading images", len(urls), delay=1):
            pass


def _fetch_image(path: Path, url: str) -> None:
    if _is_image(path):
        return
    fetch(url, path, progress=False)
    if not _is_image(path):
        path.unlink()
        raise InputError(
            f"{url} did not give an image; a proxy may have answered with a page of its own. "
            f"Run again, set downloads.mirror, or get the file yourself and put it at {path}"
        )


def _is_image(path: Path) -> bool:
    try:
        read_image(str(path), as_stored=True)
    except InputError:
        return False
    return True
