import hashlib
import os
import zipfile
from pathlib import Path
from unittest import mock

import pytest

from mmices.download import http
from mmices.download.archives import download_archive, is_unpacked
from mmices.errors import InputError
from mmices.options.datasets import Downloads
from tests.server import serve

CONTENT = os.urandom(3_000_000)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(http, "BACKOFF_SECONDS", 0)
    Path("remote").mkdir()
    publish({"inner/a.bin": CONTENT, "b.txt": b"b"})
    with serve(Path("remote").absolute()) as running:
        yield running


def publish(members):
    with zipfile.ZipFile("remote/x.zip", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def downloads(server, **options):
    checksum = hashlib.sha256(Path("remote/x.zip").read_bytes()).hexdigest()
    return Downloads(
        folder="data", archives={"x.zip": {"url": f"{server.url}/x.zip", "into": "x", "sha256": checksum} | options}
    )


@pytest.mark.parametrize("faults", [[], ["cut"], [503, "cut", 429], ["cut", "no ranges"]])
def test_a_download_survives_passing_faults(server, faults):
    server.faults = list(faults)
    download_archive(downloads(server), "x.zip")
    assert Path("data/x/inner/a.bin").read_bytes() == CONTENT
    assert is_unpacked(downloads(server), "x.zip")
    assert bool(server.requests[-1][1]) == ("cut" in faults)
    assert not list(Path("data/archives").iterdir())


def test_a_download_that_is_cut_ten_times_goes_on_while_it_progresses(server):
    publish({"a.bin": CONTENT * 24})
    server.faults = ["cut"] * 10
    download_archive(downloads(server), "x.zip")
    assert Path("data/x/a.bin").read_bytes() == CONTENT * 24
    starts = [int(span[6:-1]) for _, span in server.requests[1:]]
    assert len(set(starts)) == len(starts) == 10


def test_an_archive_is_deleted_after_an_interrupted_unpacking_too(server, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr("shutil.copyfileobj", mock.Mock(side_effect=KeyboardInterrupt))
        download_archive(downloads(server), "x.zip")
    download_archive(downloads(server), "x.zip")
    assert len(server.requests) == 1
    assert not list(Path("data/archives").iterdir())


def test_an_interrupted_download_is_not_used_and_the_next_run_resumes_it(server):
    server.faults = ["cut", "cut", *[503] * http.ATTEMPTS]
    with pytest.raises(InputError, match=r"x\.zip.*put it at data/archives/x\.zip"):
        download_archive(downloads(server), "x.zip")
    assert not Path("data/x").exists()
    download_archive(downloads(server), "x.zip")
    assert int(server.requests[-1][1][6:-1]) > 2_000_000
    assert Path("data/x/inner/a.bin").read_bytes() == CONTENT


@pytest.mark.parametrize("extra", [b"", b"more"])
def test_a_partial_file_that_is_already_whole_or_too_long(server, extra):
    Path("data/archives").mkdir(parents=True)
    Path("data/archives/.x.zip.partial").write_bytes(Path("remote/x.zip").read_bytes() + extra)
    download_archive(downloads(server), "x.zip")
    assert len(server.requests) == 1 + bool(extra)


@pytest.mark.parametrize("checksum", [True, False])
def test_a_corrupt_archive_is_refused_by_name_and_fetched_anew(server, checksum):
    wanted, sound = downloads(server) if checksum else downloads(server, sha256=None), Path("remote/x.zip").read_bytes()
    Path("remote/x.zip").write_bytes(sound[:500] + bytes(50) + sound[550:])
    with pytest.raises(InputError, match=r"x\.zip is refused: " + ("its SHA-256" if checksum else "Bad CRC")):
        download_archive(wanted, "x.zip")
    assert not is_unpacked(wanted, "x.zip")
    assert not Path("data/x/inner/a.bin").exists()
    Path("remote/x.zip").write_bytes(sound)
    download_archive(wanted, "x.zip")
    assert Path("data/x/inner/a.bin").read_bytes() == CONTENT


@pytest.mark.parametrize("name", ["../escaped.txt", "a/../../escaped.txt", "..\\escaped.txt"])
def test_no_member_lands_outside_its_folder(server, name):
    publish({"fine.txt": b"", name: b""})
    with pytest.raises(InputError, match="would land outside"):
        download_archive(downloads(server), "x.zip")
    assert not list(Path().rglob("*.txt"))


def test_a_dead_address_says_where_to_put_the_file_and_that_file_is_used_and_kept(server):
    wanted = downloads(server, url=f"{server.url}/gone.zip", members=["a.bin"])
    with pytest.raises(InputError, match=r"HTTP 404.*put it at data/archives/x\.zip"):
        download_archive(wanted, "x.zip")
    assert len(server.requests) == 1
    Path("remote/x.zip").rename("data/archives/x.zip")
    download_archive(wanted, "x.zip")
    assert [path.name for path in Path("data/x").glob("[!.]*")] == ["a.bin"]
    assert Path("data/archives/x.zip").exists()
