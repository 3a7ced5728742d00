"""Each architecture on its engine, against its own processor and `generate`."""

import json
from pathlib import Path

import pytest
import torch
import transformers as hf
from PIL import Image

from mmices.backends.backend import backend_for
from mmices.config.loading import load_config
from mmices.engine import lockstep, run
from mmices.grouping import in_order
from mmices.picture import identify
from mmices.prompts.prompt import Prompt, PromptExample, Protocol
from tests.architectures import ON_FAST_ENGINE, ON_GENERAL_ENGINE
from tests.goldens import model_of, picture, reference_engine
from tests.project import table
from tests.real_sizes import published_configs

SIZES = [(40, 32), (24, 72), (90, 50), (33, 33), (64, 48)]
OPTIONS = {"family": "transformers", "dtype": "float32", "max_new_tokens": {"vqa": 5}}
BASE = load_config().models["idefics2-8b-base"].model_dump(include={"template"})


@pytest.fixture
def prompts():
    """0, 1 and 4 shots, then one with adjacent images and one with none. Those of 4 shots share a long prefix."""
    shown = []
    for number, size in enumerate(SIZES):
        Image.open(picture(f"0{number}.png").path).resize(size).save(f"{number}.png")
        shown.append(PromptExample("", (identify(f"{number}.png"),), "Is it" + " red" * number + "?", f"no {number}"))
    queries = [shown[4]._replace(question=text, answer="") for text in ("Why?", "Where?", "Why not, then?")]
    queries += [shown[2]._replace(answer="")]
    found = [
        Prompt("vqa", tuple(shown[:shots]), query)
        for shots in (0, 1, 4)
        for query in queries[shots == 0 :: 1 + (shots < 4)]
    ]
    pair = queries[0]._replace(images=shown[0].images + shown[1].images)
    return [*found, Prompt("vqa", tuple(shown[:4]), pair), Prompt("vqa", (), pair._replace(images=()))]


def answers(engine, prompts):
    prompter = engine.model.prompter
    requests = list(map(engine.model.request, prompts))
    return in_order(engine.generate(requests, prompter.encode(requests), prompter.decoding(experiment=True)))


def engine_of(folder, **changes):
    model = model_of(OPTIONS | {"path": str(folder)} | changes)
    return backend_for(model.options, model.engine).open(model, Path("images"))


@pytest.fixture
def sharing(monkeypatch):
    """Even these few prompts share their prefix. Counts the prefixes that are run."""
    runs = []
    grow = run._grow
    prefix = lockstep.Lockstep.prefix
    monkeypatch.setattr(run, "_most_slots", lambda decoder: 1500)
    monkeypatch.setattr(run, "_grow", lambda *given: runs.append(given[3]) or grow(*given))
    monkeypatch.setattr(lockstep.Lockstep, "prefix", lambda *given: runs.append(given[2]) or prefix(*given))
    return runs


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        *((kind, {}) for kind in (*ON_FAST_ENGINE, *ON_GENERAL_ENGINE)),
        ("idefics2-base", BASE),
        ("idefics2", {"tiles": True, "turns": "one"}),
        ("qwen2_5_vl", {"beams": 3}),
        ("internvl", {"tiles": True}),
        ("gemma3", {"beams": 3}),
        ("qwen3_5", {"beams": 2}),
        ("qwen3_vl", {"engine": "general"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_tokens_equal_those_of_generate(chat_models, prompts, sharing, kind, changes):
    engine = engine_of(chat_models(kind), **changes)
    is_general = kind in ON_GENERAL_ENGINE or "engine" in changes
    assert engine.model.engine == ("general" if is_general else "fast")
    assert not is_general or engine.shares
    wanted = [one.tokens for one in answers(reference_engine(engine.model), prompts)]
    assert len(set(wanted)) > 2
    assert [one.tokens for one in answers(engine, prompts)] == wanted
    assert any(sharing) or engine.decoder.geometry.window
    assert [answers(engine, [one])[0].tokens for one in prompts[::2]] == wanted[::2]


@pytest.mark.parametrize("kind", ON_GENERAL_ENGINE)
def test_the_general_engine_ranks_as_plain_forward_passes_do(chat_models, prompts, sharing, kind):
    engine = engine_of(chat_models(kind))
    asked = [
        one._replace(task="choice", protocol=Protocol(ranks=True), choices=("sea", "sea lion", "x")) for one in prompts
    ]
    ours = [value for one in answers(engine, asked)[::4] for value in one.of_choices]
    theirs = [value for one in answers(reference_engine(engine.model), asked[::4]) for value in one.of_choices]
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_the_general_engine_batches_and_encodes_each_image_once(chat_models, prompts, sharing):
    engine = engine_of(chat_models("gemma3"))
    assert engine.shares
    images = []
    rows = []
    engine.network.model.vision_tower.register_forward_hook(lambda *given: images.append(len(given[2][0])))
    engine.network.lm_head.register_forward_hook(lambda *given: rows.append(len(given[2])))
    answers(engine, prompts)
    assert sum(images) == len(SIZES)
    assert max(rows) > 1


def test_internvl_shows_one_tile_by_default(chat_models, prompts):
    lengths = []
    for tiles in (False, True):
        model = engine_of(chat_models("internvl"), tiles=tiles).model
        lengths.append(len(reference_engine(model).inputs([model.request(prompts[1])])["pixel_values"]))
    assert lengths[0] == 1 < lengths[1]


def both_ways(network):
    """As in Molmo2: each image token sees all the images of its prompt."""

    def mix(module, given, options):
        if options["inputs_embeds"].shape[1] > 1:
            options["inputs_embeds"] = options["inputs_embeds"] + options["inputs_embeds"].mean(1, keepdim=True)

    network.model.language_model.register_forward_pre_hook(mix, with_kwargs=True)


def forgetful(network):
    """Its cache is not continued rightly by several tokens at once."""

    def shift(module, given, options):
        cache = options.get("cache") or options.get("past_key_values")
        if cache is not None and cache.get_seq_length() and options["inputs_embeds"].shape[1] > 1:
            options["position_ids"] = options["position_ids"] + 9

    network.model.language_model.register_forward_pre_hook(shift, with_kwargs=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("change", "reason"), [(both_ways, "depend on later ones"), (forgetful, "changes its logits")])
def test_a_model_for_which_sharing_is_wrong_is_found_by_trying(chat_models, prompts, capsys, change, reason, dtype):
    assert engine_of(chat_models("internvl"), dtype=dtype).shares
    engine = engine_of(chat_models("internvl"), dtype=dtype)
    plain = reference_engine(engine.model)
    change(engine.network)
    change(plain.network)
    assert [one.tokens for one in answers(engine, prompts[-4:])] == [one.tokens for one in answers(plain, prompts[-4:])]
    assert reason in capsys.readouterr().err


def test_an_experiment_and_verify_on_the_general_engine(project, chat_models):
    project.config["models"]["tiny"] = OPTIONS | {"path": str(chat_models("llava_onevision"))}
    project.config["verify"] = {"prompts": 4}
    project.experiment["shots"] = [0, 2]
    assert project.computed_by("try", "verify") == 12
    assert len(table()) == 2
    findings = json.loads(Path("results/verify/tiny.json").read_text())
    assert (findings["engine"], findings["equal_tokens"]) == ("general", 100)


@pytest.mark.parametrize(
    ("name", "engine", "config"), published_configs(), ids=lambda value: value if isinstance(value, str) else ""
)
def test_real_shapes_load_on_the_meta_device(name, engine, config):
    Path("config.json").write_text(json.dumps(config))
    options = load_config().models[name]
    assert model_of(options.model_dump() | {"path": "."}).engine == engine
    with torch.device("meta"):
        network = hf.AutoModelForImageTextToText.from_config(hf.AutoConfig.from_pretrained("."))
    assert sum(one.numel() for one in network.parameters()) / 1e9 == pytest.approx(options.billions, abs=0.06)
    if engine == "fast":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("mmices.models.networks.decoder_only.load_pretrained", lambda *_: network)
            decoder = model_of(options.model_dump() | {"path": "."}).network.decoder(
                torch.float32, torch.device("meta")
            )
        assert (decoder.geometry.head_width, decoder.geometry.window) == (128, 4096 if "idefics2" in name else None)
        assert decoder.rotation(torch.zeros(1, 5, dtype=torch.long, device="meta"))[0].shape == (5, 128)
