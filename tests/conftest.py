import os

import pytest

from tests.encoders import write_clip_with_text, write_text_encoder
from tests.needs import ROOT
from tests.project import Project

os.environ.setdefault("MMICES_ENVS", str(ROOT / ".pytest_cache" / "envs"))
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    return write_text_encoder(tmp_path_factory.mktemp("text-encoder"))


@pytest.fixture(scope="session")
def clip_with_text(tmp_path_factory):
    return write_clip_with_text(tmp_path_factory.mktemp("clip"))


@pytest.fixture
def project(text_encoder):
    return Project(text_encoder)


@pytest.fixture(scope="session")
def reference_environment():
    from mmices.backends.environment import build_environment

    build_environment("envs/open_flamingo.txt")


@pytest.fixture(scope="session")
def chat_models(tmp_path_factory):
    """A function from a model type to the folder of a tiny random model of that type."""
    from functools import cache

    from tests.chat_models import write_chat_model

    return cache(lambda kind: write_chat_model(kind, tmp_path_factory.mktemp(kind)))
