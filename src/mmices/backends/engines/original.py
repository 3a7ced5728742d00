"""The unmodified open_flamingo package, answering JSON lines. Runs on the libraries in envs/open_flamingo.txt.

It loads the files in its own way and shares none of the fast engine's model code, or it could not be the judge.
"""

import json
import sys
from pathlib import Path
from typing import Any

import open_clip
import torch
from open_flamingo import Flamingo
from open_flamingo.src.flamingo_lm import FlamingoLMMixin
from open_flamingo.src.utils import extend_instance
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, MptConfig, MptForCausalLM

from mmices.backends.engines.calls import generate_options, log_probability, read_output
from mmices.engine.sequence import Decoding
from mmices.errors import InputError
from mmices.models.text.prompter import drop_marks
from mmices.picture import Picture

_MOSAIC_TO_MPT = {
    "ln_1": "norm_1",
    "ln_2": "norm_2",
    "ln_f": "norm_f",
    "mlp.mlp_up": "ffn.up_proj",
    "mlp.mlp_down": "ffn.down_proj",
}


def _read(file: Path) -> dict[str, Any]:
    return load_file(file) if file.suffix == ".safetensors" else torch.load(file, map_location="cpu", weights_only=True)


def _weights_in(path: Path) -> dict[str, Any]:
    files = [path] if path.is_file() else sorted(path.glob("*model*.safetensors")) or sorted(path.glob("*model*.bin"))
    return {name: tensor for file in files for name, tensor in _read(file).items()}


def _mosaic_gpt(folder: Path, config: dict[str, Any], dtype: torch.dtype) -> Any:
    """MosaicGPT without its remote code: transformers' MPT, with the norms on queries and keys that it lacks."""
    state = {}
    for name, tensor in _weights_in(folder).items():
        for old, new in _MOSAIC_TO_MPT.items():
            name = name.replace(f".{old}.", f".{new}.")
        state[name] = tensor
    sizes = {key: config[key] for key in ("d_model", "n_heads", "n_layers", "max_seq_len", "vocab_size")}
    norms = {name: state.pop(name) for name in list(state) if ".q_ln." in name or ".k_ln." in name}
    model = MptForCausalLM.from_pretrained(None, config=MptConfig(**sizes), state_dict=state, torch_dtype=dtype)
    for layer, block in enumerate(model.transformer.blocks if norms else []):
        for name in ("q_ln", "k_ln"):
            block.attn.Wqkv.register_buffer(name, norms[f"transformer.blocks.{layer}.attn.{name}.weight"])
        block.attn.Wqkv.register_forward_hook(_normalise_queries_and_keys)
    return model


def _normalise_queries_and_keys(layer: Any, _: Any, fused: torch.Tensor) -> torch.Tensor:
    queries, keys, values = fused.chunk(3, dim=-1)
    norm = torch.nn.functional.layer_norm
    width = queries.shape[-1:]
    return torch.cat([norm(queries, width, layer.q_ln), norm(keys, width, layer.k_ln), values], dim=-1)


class Original:
    """Assembled as `create_model_and_transforms` does, which cannot take a local image tower or refuse remote code."""

    def __init__(self, setup: dict[str, Any]) -> None:
        torch.set_num_threads(setup["threads"])
        self.dtype = getattr(torch, setup["dtype"])
        self.device = setup["device"]
        folder = Path(setup["language_model"])
        clip = open_clip.CLIP(**setup["clip"])
        tower = {
            name.removeprefix("visual."): tensor
            for name, tensor in _weights_in(Path(setup["vision"])).items()
            if name.startswith("visual.")
        }
        clip.visual.load_state_dict(tower)
        clip.visual.output_tokens = True
        statistics = {key: setup["preprocessing"].get(key) for key in ("mean", "std")}
        self.preprocess = open_clip.image_transform(clip.visual.image_size, is_train=False, **statistics)
        self.size = clip.visual.image_size

        config = json.loads((folder / "config.json").read_text())
        self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, padding_side="left")
        self.tokenizer.add_special_tokens({"additional_special_tokens": ["<|endofchunk|>", "<image>"]})
        self.tokenizer.add_special_tokens({"pad_token": "<PAD>"})
        drop_marks(self.tokenizer.backend_tokenizer)
        if config["model_type"] == "mosaic_gpt":
            language = _mosaic_gpt(folder, config, self.dtype)
        else:
            language = AutoModelForCausalLM.from_pretrained(folder, trust_remote_code=False, torch_dtype=self.dtype)
        language.generation_config.eos_token_id = None
        extend_instance(language, FlamingoLMMixin)
        language.set_decoder_layers_attr_name(
            "gpt_neox.layers" if config["model_type"] == "gpt_neox" else "transformer.blocks"
        )
        language.resize_token_embeddings(len(self.tokenizer))

        end, image = self.tokenizer.convert_tokens_to_ids(["<|endofchunk|>", "<image>"])
        self.model = Flamingo(clip, language, end, image, setup["clip"]["vision_cfg"]["width"], setup["every"])
        checkpoint = _read(Path(setup["checkpoint"]))
        checkpoint = checkpoint.get("model_state_dict", checkpoint)
        trained = {name.removeprefix("module."): tensor for name, tensor in checkpoint.items()}
        self.model.load_state_dict(trained, strict=False)
        self.model.to(self.device, self.dtype).eval()

    @torch.inference_mode()
    def answer(self, requests: list[Any], decoding: dict[str, Any] | None = None, scored: int = 0) -> Any:
        """Generations; or the log-probability of the last `scored` tokens of one request."""
        _, texts, pictures, limits, *_ = zip(*requests, strict=True)
        pixels = torch.zeros(len(texts), max(1, *map(len, pictures)), 1, 3, *self.size)
        for row, shown in enumerate(pictures):
            for place, picture in enumerate(shown):
                pixels[row, place, 0] = self.preprocess(Picture(*picture).open())
        text = self.tokenizer(list(texts), padding=True, return_tensors="pt").to(self.device)
        inputs = pixels.to(self.device, self.dtype), text["input_ids"], text["attention_mask"]
        if decoding is None:
            return log_probability(self.model(*inputs).logits[0], text["input_ids"][0], scored)
        rules = Decoding(**decoding)
        options = generate_options(rules, max(limits), self.tokenizer.pad_token_id)
        output = self.model.generate(*inputs, **options)
        return read_output(output, text["input_ids"].shape[1], rules, self.dtype)


def serve() -> None:
    replies = sys.stdout
    sys.stdout = sys.stderr  # whatever the libraries print must not pass for a reply
    original = Original(json.loads(sys.stdin.readline()))
    print("null", file=replies, flush=True)
    for message in map(json.loads, sys.stdin):
        print(json.dumps(original.answer(**message)), file=replies, flush=True)


if __name__ == "__main__":
    try:
        serve()
    except InputError as error:
        sys.exit(str(error))
