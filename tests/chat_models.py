"""Tiny image-text models with random weights, saved as transformers saves the real ones."""

from itertools import pairwise

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from tests import architectures
from tests.architectures import TEXT, VISION, save_tiny

ON_FAST_ENGINE = ("idefics3", "llava", "qwen3_vl", *architectures.ON_FAST_ENGINE)
_TILES = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
_SPECIAL = ["<s>", "<pad>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>", *_TILES]
_QWEN = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]


def _tokenizer(start, pieces=()):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({piece: number for number, piece in enumerate(alphabet)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    backend.add_special_tokens(_SPECIAL + _QWEN)
    backend.add_tokens(list(pieces))
    if start:
        backend.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", backend.token_to_id("<s>"))]
        )
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", pad_token="<pad>", eos_token="<end_of_utterance>"
    )


def chat_template(image):
    return (
        "{% for message in messages %}{{ message['role'][0] }}:{% for part in message['content'] %}"
        "{% if part['type'] == 'image' %}" + image + "{% else %}{{ part['text'] }}{% endif %}{% endfor %}"
        "<end_of_utterance>\n{% endfor %}{% if add_generation_prompt %}a:{% endif %}"
    )


def write_chat_model(kind, folder):
    if kind in architectures.BUILDERS:
        return save_tiny(*architectures.BUILDERS[kind](), folder)
    tokenizer = _tokenizer(start=kind == "llava")
    number = tokenizer.convert_tokens_to_ids
    text = TEXT | {"vocab_size": len(tokenizer), "pad_token_id": number("<pad>"), "max_position_embeddings": 4096}
    clip = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
    llava = {
        "patch_size": 8,
        "vision_feature_select_strategy": "default",
        "num_additional_image_tokens": 1,
        "chat_template": chat_template("<image>\n"),
    }
    if kind == "idefics3":
        config = hf.Idefics3Config(
            text_config=text, vision_config=VISION, image_token_id=number("<image>"), pad_token_id=number("<pad>")
        )
        images = hf.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
        processor = hf.Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=chat_template("<image>"))
    elif kind == "llava":
        config = hf.LlavaConfig(text_config=text, vision_config=VISION, image_token_index=number("<image>"))
        processor = hf.LlavaProcessor(hf.CLIPImageProcessor(**clip), tokenizer, **llava)
    else:
        rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1], "mrope_interleaved": True}
        vision = {
            "depth": 3,
            "hidden_size": 16,
            "intermediate_size": 32,
            "num_heads": 2,
            "patch_size": 4,
            "out_hidden_size": 32,
        }
        config = hf.Qwen3VLConfig(
            text_config=text | {"head_dim": 8, "rope_parameters": rope},
            vision_config=vision | {"num_position_embeddings": 16, "deepstack_visual_indexes": [0, 1]},
            **dict(
                zip(
                    ("vision_start_token_id", "image_token_id", "vision_end_token_id", "video_token_id"),
                    number(_QWEN),
                    strict=True,
                )
            ),
        )
        images = hf.Qwen2VLImageProcessor(patch_size=4, merge_size=2, size={"shortest_edge": 256, "longest_edge": 1024})
        processor = hf.Qwen3VLProcessor(
            images, tokenizer, hf.Qwen3VLVideoProcessor(), chat_template=chat_template("".join(_QWEN[:3]))
        )
    return save_tiny(config, processor, folder)


def write_parrot(folder, pieces, template=None, special=()):
    """A LLaVA whose weights make it say `pieces`, one token each, after a prompt that ends in a colon; then it stops.

    Its layers do nothing and its embeddings are one-hot, so its head is a table from each token to the next.
    """
    tokenizer = _tokenizer(start=False, pieces=[piece for piece in pieces if piece not in special])
    tokenizer.add_special_tokens({"extra_special_tokens": list(special)})
    number = tokenizer.convert_tokens_to_ids
    width = -(-len(tokenizer) // 8) * 8
    text = TEXT | {"hidden_size": width, "num_hidden_layers": 1, "vocab_size": len(tokenizer)}
    config = hf.LlavaConfig(text_config=text, vision_config=VISION, image_token_index=number("<image>"))
    model = hf.AutoModelForImageTextToText.from_config(config)
    language = model.model.language_model
    for parameter in (*language.layers.parameters(), model.lm_head.weight):
        parameter.data.zero_()
    language.embed_tokens.weight.data = torch.eye(len(tokenizer), width)
    chain = number([":", *pieces, "<end_of_utterance>"])
    assert len(set(chain)) == len(chain)
    for token, following in pairwise(chain):
        model.lm_head.weight.data[following, token] = 1
    model.generation_config = hf.GenerationConfig(eos_token_id=chain[-1])
    model.save_pretrained(folder)
    images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    options = {"patch_size": 8, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    hf.LlavaProcessor(images, tokenizer, chat_template=template or chat_template("<image>"), **options).save_pretrained(
        folder
    )
    return {"family": "transformers", "path": str(folder), "dtype": "float32"}
