"""Hub downloads, with the hub's client replaced by a folder."""

import fnmatch
import shutil
from pathlib import Path

import huggingface_hub
import pytest

from mmices.config.loading import load_config
from mmices.download.weights import is_local, resolve
from mmices.errors import InputError
from tests.goldens import GOLDENS
from tests.project import table


@pytest.fixture
def hub(monkeypatch):
    repositories = {
        "anas-awadalla/mpt-7b": GOLDENS / "of9b/lm",
        "openflamingo/OpenFlamingo-9B-vitl-mpt7b": GOLDENS / "of9b",
    }
    revisions = []

    def snapshot(repository, *, revision, allow_patterns, ignore_patterns=()):
        revisions.append(revision)
        folder = Path("hub", repository, "snapshots", "c0ffee").absolute()
        folder.mkdir(parents=True, exist_ok=True)
        for file in repositories[repository].iterdir():
            if any(fnmatch.fnmatch(file.name, pattern) for pattern in allow_patterns):
                shutil.copy(file, folder)
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot)
    monkeypatch.setattr(
        huggingface_hub,
        "hf_hub_download",
        lambda name, file, revision: snapshot(name, revision=revision, allow_patterns=[file]) / file,
    )
    return revisions


def test_a_predefined_model_is_fetched_once_and_again_if_the_hubs_cache_is_cleared(project, hub):
    project.config["models"] = {"of-9b": {"vision": str(GOLDENS / "clip")}}
    project.experiment["models"] = ["of-9b"]
    project.run()
    assert table()[0]["model"] == "of-9b"
    project.experiment["shots"] = [1]
    assert "download_weights" not in project.run()
    shutil.rmtree("hub")
    project.experiment["shots"] = [3]
    assert "download_weights" in project.run()
    assert project.ran.count("score") == 1
    assert (hub[0], hub[-1]) == (None, "c0ffee")


def test_forcing_everything_downloads_nothing_and_keeps_the_pinned_revisions(project, hub):
    project.config["models"] = {"of-9b": {"vision": str(GOLDENS / "clip")}}
    project.experiment["models"] = ["of-9b"]
    project.run()
    pins = {file: file.read_text() for file in Path("results/weights").iterdir()}
    hub.clear()
    assert project.computed_by(options=["-F"]) == 0
    assert "download_weights" in project.ran
    assert hub == []
    assert {file: file.read_text() for file in Path("results/weights").iterdir()} == pins


def test_a_revision_and_an_unknown_repository(hub):
    resolve("anas-awadalla/mpt-7b@abc123", "folder")
    assert set(hub) == {"abc123"}
    with pytest.raises(InputError, match="'nobody/nothing' is not a local path and could not be downloaded"):
        resolve("nobody/nothing", "folder")


def test_ids_are_told_from_paths():
    Path("weights/lm").mkdir(parents=True)
    assert all(map(is_local, ["lm", "./a/b", "/a/b", "a/b/c", "weights/lm", "weights/checkpoint.pt"]))
    assert not any(map(is_local, [load_config().models["of-3b"].language_model, "ViT-L-14-quickgelu/openai", "a/b@v1"]))


def test_a_blob_in_the_hubs_shared_store_is_not_read_for_its_checksum():
    from mmices.download import weights

    shared, blob, file = map(Path, ["hub/blobs/ab/xet", "hub/model/blobs/checksum", "hub/model/snapshots/1/model.bin"])
    for path in (shared, blob, file):
        path.parent.mkdir(parents=True)
    shared.write_text("weights")
    blob.symlink_to("../../blobs/ab/xet")
    file.symlink_to("../../blobs/checksum")
    assert file.read_text() == "weights"
    assert weights._checksum(file) == "checksum"
