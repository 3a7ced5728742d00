"""The published architectures at their real widths, written in the published layouts with random weights."""

import json
import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from mmices.models.networks.language_models import read_architecture
from mmices.models.networks.open_flamingo import Skeleton
from tests.goldens import GOLDENS


def _golden_config(name):
    return json.loads((GOLDENS / name / "lm" / "config.json").read_text()) | {"vocab_size": 50432}


LANGUAGE_MODELS = {
    "of-3b": _golden_config("of3b") | {"d_model": 2048, "n_layers": 24, "n_heads": 16},
    "of-4b": _golden_config("of4b")
    | {"hidden_size": 2560, "num_hidden_layers": 32, "num_attention_heads": 32, "intermediate_size": 10240},
    "of-9b": _golden_config("of9b") | {"d_model": 4096, "n_layers": 32, "n_heads": 32},
}
INTERVALS = {"of-3b": 1, "of-4b": 2, "of-9b": 4}
IDEFICS_9B = {
    "vocab_size": 32000,
    "additional_vocab_size": 2,
    "hidden_size": 4096,
    "intermediate_size": 11008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "cross_layer_interval": 4,
    "qk_layer_norms": True,
    "use_resampler": True,
    "vision_config": {
        "embed_dim": 1280,
        "image_size": 224,
        "intermediate_size": 5120,
        "patch_size": 14,
        "num_attention_heads": 16,
        "num_hidden_layers": 32,
    },
    "perceiver_config": {
        "qk_layer_norms_perceiver": True,
        "resampler_depth": 6,
        "resampler_head_dim": 96,
        "resampler_n_heads": 16,
        "resampler_n_latents": 64,
    },
}


def _random(name, shape, dtype):
    """Norms of one, gates that are open, and weights that keep activations near unit size."""
    if len(shape) < 2:
        return torch.full(
            shape, 0.0 if name.endswith("bias") else 0.5 if "gate" in name.rpartition(".")[2] else 1.0, dtype=dtype
        )
    count = torch.Size(shape).numel()
    noise = torch.randn(min(count, 1_000_003)) * shape[-1] ** -0.5  # repeated, which is many times quicker to make
    return noise.to(dtype).repeat(-(-count // len(noise)))[:count].reshape(shape).clone()


def _write_tokenizer(folder, texts, special, size, added=()):
    """Trained on `texts`, so that their common words are one token each as in the real one, and filled up to `size`."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        texts,
        trainers.BpeTrainer(vocab_size=size, special_tokens=special, initial_alphabet=alphabet, show_progress=False),
    )
    stored = json.loads(tokenizer.to_str())
    stored["model"]["vocab"] |= {f"w{number}w": number for number in range(len(stored["model"]["vocab"]), size)}
    stored["model"]["merges"] = [" ".join(pair) for pair in stored["model"]["merges"]]  # as libraries of 2023 read them
    tokenizer = Tokenizer.from_str(json.dumps(stored))
    tokenizer.add_special_tokens(list(added))
    stored["added_tokens"] = json.loads(tokenizer.to_str())["added_tokens"]
    (folder / "tokenizer.json").write_text(json.dumps(stored))


def write_clip(folder, cut=1):
    import open_clip

    settings = open_clip.get_model_config("ViT-L-14-quickgelu")
    settings["vision_cfg"]["layers"] //= cut
    settings["text_cfg"] = {"context_length": 8, "vocab_size": 16, "width": 8, "heads": 2, "layers": 1}
    folder.mkdir(parents=True, exist_ok=True)
    save_file(open_clip.CLIP(**settings).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": settings}))
    return folder


def write_open_flamingo(name, folder: Path, texts, cut=1):
    """`cut` divides the depth of the two towers and, to keep the head's share, the vocabulary. Returns a config."""
    torch.manual_seed(0)
    config = dict(LANGUAGE_MODELS[name])
    config["n_layers" if "n_layers" in config else "num_hidden_layers"] //= cut
    config["vocab_size"], tokens = 50432 // cut, 50277 // cut
    (language := folder / "lm").mkdir(parents=True)
    (language / "config.json").write_text(json.dumps(config))
    shutil.copy(GOLDENS / "of3b/lm/tokenizer_config.json", language)
    _write_tokenizer(language, texts, ["<|endoftext|>", "<|padding|>"], tokens)
    shape, stored = read_architecture(language), getattr(torch, config["torch_dtype"])
    with torch.device("meta"):
        skeleton = Skeleton(shape, tokens + 3, 1024, INTERVALS[name])
    shapes = {
        "checkpoint": {},
        "language_model": {
            f"{key}.weight": (shape.vocabulary, shape.width)
            for key in (shape.naming.embedding, shape.naming.head)
            if key
        },
    }
    for own, tensor in skeleton.state_dict().items():
        role, key = skeleton.published_name(own)
        shapes[role][key] = tensor.shape
    for role, path, dtype in (
        ("checkpoint", folder / "checkpoint.pt", torch.float32),
        ("language_model", language / "pytorch_model.bin", stored),
    ):
        torch.save({key: _random(key, size, dtype) for key, size in shapes[role].items()}, path)
    parts = {
        "checkpoint": folder / "checkpoint.pt",
        "language_model": language,
        "vision": write_clip(folder / "clip", cut),
    }
    return {"family": "open_flamingo", "cross_attention_every": INTERVALS[name]} | {
        key: str(path) for key, path in parts.items()
    }


def write_idefics(folder: Path, texts, cut=1):
    from transformers import IdeficsConfig

    torch.manual_seed(0)
    settings = json.loads(json.dumps(IDEFICS_9B))
    for part, key in (
        (settings, "num_hidden_layers"),
        (settings["vision_config"], "num_hidden_layers"),
        (settings["perceiver_config"], "resampler_depth"),
    ):
        part[key] = max(1, part[key] // cut)
    settings["vocab_size"] //= cut
    config = IdeficsConfig(**settings, dtype="bfloat16")
    write_random_weights(config, folder)
    preprocessing = json.loads((GOLDENS / "idefics/model/preprocessor_config.json").read_text())
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing | {"image_size": 224}))
    _write_tokenizer(
        folder, texts, ["<unk>", "<s>", "</s>"], config.vocab_size, ["<fake_token_around_image>", "<image>"]
    )
    return {"family": "idefics", "path": str(folder)}


def write_random_weights(config, folder):
    """For a transformers model, without building it in memory."""
    from transformers import AutoModelForImageTextToText

    config.save_pretrained(folder)
    with torch.device("meta"):
        shapes = {key: one.shape for key, one in AutoModelForImageTextToText.from_config(config).state_dict().items()}
    weights = {key: _random(key, size, torch.bfloat16) for key, size in shapes.items()}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def write_chat_7b(folder: Path, texts, cut=1):
    """Mistral-7B's shapes behind CLIP ViT-L/14, whose images have 256 tokens."""
    import transformers as hf

    from tests.chat_models import chat_template

    folder.mkdir(parents=True)
    special = ["<s>", "<pad>", "<end_of_utterance>", "<image>"]
    _write_tokenizer(folder, texts, special, 32_000 // cut)
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), bos_token="<s>", pad_token="<pad>", eos_token=special[2]
    )
    text = hf.MistralConfig(num_hidden_layers=32 // cut, vocab_size=32_000 // cut, sliding_window=None)
    vision = hf.CLIPVisionConfig(
        hidden_size=1024,
        intermediate_size=4096,
        num_hidden_layers=max(2, 24 // cut),
        num_attention_heads=16,
        patch_size=14,
    )
    write_random_weights(hf.LlavaConfig(text_config=text, vision_config=vision, image_token_index=3), folder)
    options = {"patch_size": 14, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    processor = hf.LlavaProcessor(hf.CLIPImageProcessor(), tokenizer, chat_template=chat_template("<image>"), **options)
    processor.save_pretrained(folder)
    return {"family": "transformers", "path": str(folder)}


_QWEN2_7B = {
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
    "rope_theta": 1e6,
    "use_sliding_window": False,
}
# As published: flat, and with a window that is switched off.
_QWEN2_VL = _QWEN2_7B | {"sliding_window": 32768, "rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]}}
QWEN2_5_VL_7B = _QWEN2_VL | {
    "model_type": "qwen2_5_vl",
    "vision_config": {"hidden_size": 1280, "out_hidden_size": 3584},
}


def published_configs():
    """Each predefined model's name, its engine, and what its config.json changes of its class's defaults."""
    siglip = {"hidden_size": 1152, "intermediate_size": 4304, "num_hidden_layers": 27, "num_attention_heads": 16}
    siglip |= {"patch_size": 14}
    headless = siglip | {"model_type": "siglip_vision_model", "vision_use_head": False}
    idefics2 = {
        "model_type": "idefics2",
        "text_config": {"model_type": "mistral", "vocab_size": 32003, "max_position_embeddings": 32768},
        "vision_config": siglip | {"image_size": 980},
    }
    qwen2 = _QWEN2_7B | {"model_type": "qwen2"}
    dynamic = {"max_position_embeddings": 32768, "rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}
    gemma = {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34, "sliding_window": 1024}
    general = {
        "internvl3-8b": {"model_type": "internvl", "text_config": qwen2 | dynamic, "tie_word_embeddings": False},
        "llava-next-7b": {"model_type": "llava_next", "text_config": {"model_type": "mistral", "vocab_size": 32064}},
        "llava-onevision-7b": {"model_type": "llava_onevision", "text_config": qwen2},
        "gemma3-4b": {"model_type": "gemma3", "text_config": gemma, "vision_config": headless | {"image_size": 896}},
        "qwen3.5-9b": {"model_type": "qwen3_5", "text_config": {}, "vision_config": {"out_hidden_size": 4096}},
    }
    fast = {
        "qwen2-vl-7b": _QWEN2_VL | {"model_type": "qwen2_vl"},
        "qwen2.5-vl-7b": QWEN2_5_VL_7B,
        "idefics2-8b": idefics2,
        "idefics2-8b-base": idefics2,
    }
    return [
        (name, engine, config)
        for engine, some in {"fast": fast, "general": general}.items()
        for name, config in some.items()
    ]


def write_qwen2_5_vl(folder: Path, texts, cut=1):
    """Qwen2.5-VL-7B's widths. `cut` divides both depths and the vocabulary."""
    import transformers as hf

    from tests.architectures import QWEN_TEMPLATE, QWEN_TOKENS, qwen_ids

    folder.mkdir(parents=True)
    settings = {key: value for key, value in QWEN2_5_VL_7B.items() if key != "model_type"}
    settings |= {key: settings[key] // cut for key in ("num_hidden_layers", "vocab_size")}
    settings["vision_config"] = settings["vision_config"] | {"depth": max(1, 32 // cut)}
    _write_tokenizer(folder, texts, ["<pad>", *QWEN_TOKENS], settings["vocab_size"])
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), pad_token="<pad>", eos_token="<|im_end|>"
    )
    write_random_weights(hf.Qwen2_5_VLConfig(**settings, **qwen_ids(tokenizer)), folder)
    parts = hf.Qwen2VLImageProcessor(), tokenizer, hf.Qwen2VLVideoProcessor()
    hf.Qwen2_5_VLProcessor(*parts, chat_template=QWEN_TEMPLATE).save_pretrained(folder)
    return {"family": "transformers", "path": str(folder)}
