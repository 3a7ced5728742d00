import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import mmices
from mmices.download.weights import resolve
from mmices.features import stage
from mmices.features.clip import clip_settings
from tests.goldens import GOLDENS

IMAGES = [GOLDENS / "images" / f"{name}.png" for name in ("00", "01", "10")]


def test_image_features_are_the_pooled_projected_output():
    stored = load_file(GOLDENS / "clip/tensors.safetensors")["image_embeddings"]
    wanted = stored / np.linalg.norm(stored, axis=1, keepdims=True)
    np.testing.assert_allclose(mmices.embed_images(IMAGES, str(GOLDENS / "clip")), wanted, atol=1e-5)


def test_each_distinct_image_and_text_is_encoded_once_until_the_encoder_changes(project, monkeypatch):
    encoded = []
    for name in ("encode_images", "encode_texts"):
        real = getattr(stage, name)
        monkeypatch.setattr(
            stage, name, lambda weights, items, real=real: encoded.append(len(items)) or real(weights, items)
        )
    shutil.copytree(GOLDENS / "clip", "clip")
    project.config["encoders"]["image"] = "clip"
    project.config["datasets"]["again"] = project.config["datasets"]["mine"]
    project.experiment.update(models=["copy-last"], datasets=["mine", "again"], methods=["mmices"])
    project.run()
    assert sorted(encoded) == [4, 15]
    settings = json.loads(Path("clip/open_clip_config.json").read_text())
    settings["model_cfg"]["quick_gelu"] = False
    Path("clip/open_clip_config.json").write_text(json.dumps(settings))
    project.run()
    assert sorted(encoded) == [4, 15, 15]


@pytest.mark.slow
def test_openai_vit_l_14_gives_the_vector_of_transformers_clip_under_either_name():
    """The stored numbers are from transformers' CLIPVisionModelWithProjection, given the same weights."""
    wanted = json.loads((GOLDENS.parent / "vit_l_14_vector.json").read_text())
    np.testing.assert_allclose(mmices.embed_images(IMAGES[:1], "ViT-L-14/openai")[0, : len(wanted)], wanted, atol=2e-4)
    assert (
        clip_settings(resolve("ViT-L-14/openai", "clip"))[0]
        == clip_settings(resolve("ViT-L-14-quickgelu/openai", "clip"))[0]
    )
