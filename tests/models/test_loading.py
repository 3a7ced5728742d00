"""Every way that weights are published loads, and every way that they can be wrong is named."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from mmices.download.weights import resolve
from mmices.errors import InputError
from mmices.features import encoders
from mmices.models.networks.language_models import read_architecture
from mmices.models.networks.open_flamingo import Skeleton
from tests.goldens import GOLDENS, expected, golden, model_of, requests, runner_of, spec
from tests.real_sizes import IDEFICS_9B, LANGUAGE_MODELS

GATE = "lang_encoder.gpt_neox.layers.1.gated_cross_attn_layer.attn_gate"


def changed(name, change):
    torch.save(change(torch.load(GOLDENS / name / "checkpoint.pt")), "checkpoint.pt")
    return spec(name, checkpoint="checkpoint.pt")


def aliased(state):
    pattern = r"lang_encoder\.\w+\.\w+\.(\d+)\.gated_cross_attn_layer\."
    return {
        re.sub(pattern, r"lang_encoder.gated_cross_attn_layers.\1.", name): tensor for name, tensor in state.items()
    }


ALIASES = {
    "wrapper": lambda state: {"model_state_dict": state, "epoch": 3},
    "module": lambda state: {f"module.{name}": tensor for name, tensor in state.items()},
    "list of layers": aliased,
    "both names": lambda state: state | aliased(state),
}


@pytest.mark.parametrize("name", ["of3b", "of4b"])
@pytest.mark.parametrize("alias", ALIASES)
def test_checkpoint_aliases(name, alias):
    runner = runner_of(changed(name, ALIASES[alias]))
    assert runner.tokens(requests(runner.model)[:4]) == [case["beam"]["tokens"] for case in expected(name)[:4]]


def test_without_its_head_a_neox_checkpoint_takes_the_language_models():
    runner = runner_of(
        changed("of4b", lambda state: {name: one for name, one in state.items() if "embed_out" not in name})
    )
    asked = requests(runner.model)[:2]
    ours, whole = runner.logits(asked), golden("of4b").logits(asked)
    assert ours.shape == whole.shape
    torch.testing.assert_close(ours[:, :477], whole[:, :477], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {name: one for name, one in state.items() if name != GATE}, f"{GATE} is missing"),
        (
            lambda state: {name: one for name, one in state.items() if name != "perceiver.latents"},
            "perceiver.latents is missing",
        ),
        (lambda state: state | {"perceiver.frame_embs": torch.ones(1)}, "perceiver.frame_embs is not expected"),
        (lambda state: state | {GATE: torch.ones(2)}, rf"{GATE} has shape \(2,\), expected \(1,\)"),
        (lambda state: list(state.values()), "not a dictionary of tensors"),
    ],
)
def test_a_faulty_checkpoint_is_named(change, message):
    with pytest.raises(InputError, match=f"(?s)checkpoint.pt.*{message}"):
        model_of(changed("of4b", change)).network.check()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (spec("of4b", language_model=str(GOLDENS / "of9b/lm")), "was not trained on .*of9b/lm, a mpt"),
        (spec("of3b", language_model=str(GOLDENS / "of9b/lm")), "does not fit the language model .*of9b/lm"),
        (spec("of9b", cross_attention_every=2), "cross_attention_every: 2"),
        (spec("of9b", language_model=str(GOLDENS / "idefics/model")), "not 'idefics'"),
        (spec("of9b", checkpoint="weights/absent.pt"), "absent.pt: no such file"),
    ],
)
def test_parts_that_do_not_belong_together(entry, message):
    with pytest.raises(InputError, match=message):
        model_of(entry).network.check()


def test_a_language_model_option_that_is_not_implemented_is_refused():
    shutil.copytree(GOLDENS / "of9b/lm", "lm")
    config = json.loads(Path("lm/config.json").read_text())
    config["attn_config"]["clip_qkv"] = 6
    Path("lm/config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="clip_qkv is 6"):
        model_of(spec("of9b", language_model="lm")).network.check()


def test_an_image_tower_without_weights_is_refused():
    shutil.copytree(GOLDENS / "clip", "clip", ignore=shutil.ignore_patterns("*.bin"))
    with pytest.raises(InputError, match="clip holds no weights"):
        model_of(spec("of3b", vision="clip")).network.check()


def test_a_pickle_cannot_run_code_and_a_cut_file_is_named():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    with pytest.raises(InputError, match="could run code"):
        model_of(changed("of3b", lambda state: state | {"x": Trap()})).network.check()
    assert not Path("sprung").exists()
    Path("checkpoint.pt").write_bytes((GOLDENS / "of3b/checkpoint.pt").read_bytes()[:5000])
    with pytest.raises(InputError, match=r"checkpoint\.pt"):
        model_of(spec("of3b", checkpoint="checkpoint.pt")).network.check()


@pytest.mark.parametrize(
    ("fault", "message"), [("drop", "is missing"), ("add", "is not expected"), ("reshape", "has shape")]
)
def test_a_faulty_transformers_folder_is_named(fault, message):
    shutil.copytree(GOLDENS / "idefics/model", "model")
    shard = Path("model/model-00001-of-00002.safetensors")
    state = {name: tensor.clone() for name, tensor in load_file(shard).items()}
    name = next(name for name in state if name.endswith("q_proj.weight"))
    if fault == "drop":
        del state[name]
    else:
        name += "s" * (fault == "add")
        state[name] = torch.ones(3, 3)
    save_file(state, shard, {"format": "pt"})
    with pytest.raises(InputError, match=f"{name} {message}"):
        model_of(spec("idefics", path="model")).network.check()


@pytest.mark.parametrize(
    ("name", "every", "language", "shapes"),
    [
        (
            "of-3b",
            1,
            1_311_259_000,
            {"transformer.blocks.23.attn.q_ln.weight": (2048,), "lang_encoder.transformer.wte.weight": (50280, 2048)},
        ),
        (
            "of-4b",
            2,
            2_775_864_000,
            {
                "gpt_neox.layers.31.attention.query_key_value.bias": (7680,),
                "lang_encoder.embed_out.weight": (50280, 2560),
            },
        ),
        (
            "of-9b",
            4,
            6_649_286_000,
            {"lang_encoder.transformer.blocks.31.gated_cross_attn_layer.attn.to_kv.weight": (1024, 1024)},
        ),
    ],
)
def test_real_shapes_on_the_meta_device(name, every, language, shapes):
    """`language` is the published size of the language model, whose embedding has a few more rows than ours."""
    Path("config.json").write_text(json.dumps(LANGUAGE_MODELS[name]))
    with torch.device("meta"):
        skeleton = Skeleton(read_architecture(Path()), 50280, 1024, every)
    published = {skeleton.published_name(own)[1]: tensor for own, tensor in skeleton.state_dict().items()}
    assert {key: tuple(published[key].shape) for key in shapes} == shapes
    frozen = sum(one.numel() for key, one in published.items() if "perceiver" not in key and "gated" not in key)
    assert frozen == pytest.approx(language, rel=5e-4)


@pytest.mark.parametrize("added", [2, 3], ids=["idefics-9b", "idefics-9b-i"])
def test_real_idefics_shapes_run_through_our_layers_on_the_meta_device(added, monkeypatch):
    from transformers import IdeficsConfig, IdeficsForVisionText2Text

    from mmices.models.networks import idefics

    with torch.device("meta"):
        model = IdeficsForVisionText2Text(IdeficsConfig(**IDEFICS_9B | {"additional_vocab_size": added}))
        assert model.num_parameters() == pytest.approx(8.93e9, rel=5e-3)
        monkeypatch.setattr(idefics, "load_pretrained", lambda *_: model)
        decoder, x = (
            model_of(spec("idefics")).network.decoder(torch.float32, torch.device("meta")),
            torch.empty(5, 4096),
        )
        assert decoder.head(decoder.blocks[31].mlp(decoder.blocks[0].output(decoder.blocks[0].qkv(x)[0]))).shape == (
            5,
            32000 + added,
        )
        keys, _ = idefics._CrossBlock(model.model.gated_cross_attn_layers[7]).keys_values(torch.empty(2, 64, 1280))
    assert keys.shape == (2, 64, decoder.geometry.heads, decoder.geometry.head_width) == (2, 64, 32, 128)


def test_no_kernel_is_fetched_from_the_hub(monkeypatch, text_encoder):
    from transformers import PreTrainedModel

    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda model, wanted, *_: asked.append(wanted))
    model_of(spec("idefics")).network.check()
    encoders.text_encoder.__wrapped__(resolve(str(text_encoder), "folder"))
    assert asked == [False, False]
