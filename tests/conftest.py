import json
import os
import string

import pytest

from tests.needs import ROOT
from tests.project import Project

os.environ.setdefault("MMICES_ENVS", str(ROOT / ".pytest_cache" / "envs"))
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    """A sentence-transformers folder with tiny random weights."""
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("text-encoder")
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    BertModel(BertConfig(vocab_size=len(pieces), initializer_range=0.5, **sizes)).save_pretrained(folder / "bert")
    BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}).save_pretrained(folder / "bert")
    SentenceTransformer(str(folder / "bert"), device="cpu").save(str(folder / "encoder"))
    return folder / "encoder"


@pytest.fixture(scope="session")
def clip_with_text(tmp_path_factory):
    """An open_clip folder with tiny random weights, whose text tower takes CLIP's real tokens."""
    import open_clip
    import torch
    from safetensors.torch import save_file

    folder = tmp_path_factory.mktemp("clip")
    vision = {"image_size": 32, "patch_size": 8, "width": 16, "head_width": 8, "layers": 1}
    settings = {"embed_dim": 16, "vision_cfg": vision, "text_cfg": {"width": 16, "heads": 2, "layers": 1}}
    torch.manual_seed(0)
    save_file(open_clip.CLIP(**settings).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": settings}))
    return folder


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
