"""Today's architectures in miniature: the real config and processor classes, and chat templates of the real form."""

from functools import partial

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

ON_FAST_ENGINE = ("qwen2_vl", "qwen2_5_vl", "idefics2", "smolvlm", "llava-mistral", "llava-qwen2", "llava-qwen3")
ON_GENERAL_ENGINE = ("internvl", "llava_next", "llava_onevision", "gemma3", "qwen3_5")
WINDOW = 40  # shorter than most prompts
TEXT = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}
QWEN_TOKENS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
_SQUARE = {"height": 32, "width": 32}
_GRIDS = {"image_grid_pinpoints": [[32, 64], [64, 32], [64, 64]]}


def _tokenizer(special, end, start=None, **named):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({piece: number for number, piece in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<pad>", end, *filter(None, [start]), *special, *named.values()])
    if start:
        special_tokens = [(start, backend.token_to_id(start))]
        backend.post_processor = processors.TemplateProcessing(single=f"{start} $A", special_tokens=special_tokens)
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token=start, pad_token="<pad>", eos_token=end, **named
    )


def _text(tokenizer, **changes):
    ids = {"pad_token_id": tokenizer.pad_token_id, "bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
    return TEXT | ids | {"vocab_size": len(tokenizer), "max_position_embeddings": 4096} | changes


def _template(opening, image, closing, asking, start="", images_first=False):
    """`opening` and `closing` are written around each turn, and may use `role`."""
    text = "{% if part['type'] == 'text' %}{{ part['text'] }}{% endif %}"
    picture = "{% if part['type'] == 'image' %}" + image + "{% endif %}"
    loops = [picture, text] if images_first else [picture + text]
    parts = "".join("{% for part in message['content'] %}" + loop + "{% endfor %}" for loop in loops)
    turns = "{% for message in messages %}{% set role = message['role'] %}" + opening + parts + closing + "{% endfor %}"
    return start + turns + "{% if add_generation_prompt %}" + asking + "{% endif %}"


def chat_ml(image, asking="", start=""):
    opening = "<|im_start|>{{ role + '\n' }}"
    return _template(opening, image, "<|im_end|>{{ '\n' }}", "<|im_start|>assistant{{ '\n' }}" + asking, start)


QWEN_TEMPLATE = chat_ml(
    "<|vision_start|><|image_pad|><|vision_end|>",
    start="{% if messages[0]['role'] != 'system' %}<|im_start|>system\nYou help.<|im_end|>\n{% endif %}",
)
_UTTERANCES = _template(
    "{{ role.capitalize() }}{{ ':' if message['content'][0]['type'] == 'image' else ': ' }}",
    "<image>",
    "<end_of_utterance>{{ '\n' }}",
    "Assistant:",
)
_INST = _template(
    "{{ '[INST] ' if role == 'user' else ' ' }}",
    "<image>{{ '\n' }}",
    "{{ ' [/INST]' if role == 'user' else '</s> ' }}",
    "",
    images_first=True,
)


def qwen_ids(tokenizer):
    names = ("vision_start_token_id", "image_token_id", "vision_end_token_id", "video_token_id")
    return dict(zip(names, tokenizer.convert_tokens_to_ids(QWEN_TOKENS[2:]), strict=True))


def _qwen(kind):
    tokenizer = _tokenizer(QWEN_TOKENS, "<|im_end|>")
    images = hf.Qwen2VLImageProcessor(patch_size=4, merge_size=2, size={"shortest_edge": 256, "longest_edge": 1280})
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    text = _text(tokenizer, rope_parameters=rope)
    vision = {"depth": 2, "num_heads": 2, "patch_size": 4}
    if kind == "qwen2_vl":
        vision |= {"embed_dim": 16, "hidden_size": 32}
        config = hf.Qwen2VLConfig(text_config=text, vision_config=vision, **qwen_ids(tokenizer))
        return config, hf.Qwen2VLProcessor(images, tokenizer, hf.Qwen2VLVideoProcessor(), chat_template=QWEN_TEMPLATE)
    vision |= {"hidden_size": 16, "intermediate_size": 32, "out_hidden_size": 32}
    if kind == "qwen2_5_vl":
        vision |= {"window_size": 16, "fullatt_block_indexes": [1]}
        config = hf.Qwen2_5_VLConfig(text_config=text, vision_config=vision, **qwen_ids(tokenizer))
        return config, hf.Qwen2_5_VLProcessor(
            images, tokenizer, hf.Qwen2VLVideoProcessor(), chat_template=QWEN_TEMPLATE
        )

    text |= {
        "head_dim": 32,
        "rope_parameters": rope | {"mrope_interleaved": True, "partial_rotary_factor": 0.25},
        "layer_types": ["linear_attention", "linear_attention", "full_attention"],
        **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 8),
        **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2),
    }
    vision |= {"num_position_embeddings": 16}
    thinking = "{{ '<think>\n\n</think>\n\n' if enable_thinking is false else '<think>\n' }}"
    template = chat_ml("<|vision_start|><|image_pad|><|vision_end|>", thinking)
    config = hf.Qwen3_5Config(text_config=text, vision_config=vision, **qwen_ids(tokenizer))
    return config, hf.Qwen3VLProcessor(images, tokenizer, hf.Qwen3VLVideoProcessor(), chat_template=template)


def _idefics2(template=_UTTERANCES):
    tokenizer = _tokenizer(["<fake_token_around_image>", "<image>", "<end_of_utterance>"], "</s>", "<s>")
    resampler = {"hidden_size": 32, "resampler_n_latents": 4, "resampler_depth": 1, "resampler_n_heads": 2}
    config = hf.Idefics2Config(
        text_config=_text(tokenizer, model_type="mistral", sliding_window=WINDOW),
        vision_config=VISION,
        perceiver_config=resampler | {"resampler_head_dim": 8, "num_key_value_heads": 1},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
    )
    images = hf.Idefics2ImageProcessor(size={"shortest_edge": 20, "longest_edge": 32}, do_image_splitting=True)
    return config, hf.Idefics2Processor(images, tokenizer, image_seq_len=4, chat_template=template)


def _smolvlm():
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
    special = ["<fake_token_around_image>", "<image>", "<global-img>", "<video>", *tiles]
    tokenizer = _tokenizer(special, "<end_of_utterance>")
    ids = {"image_token_id": tokenizer.convert_tokens_to_ids("<image>"), "pad_token_id": tokenizer.pad_token_id}
    config = hf.SmolVLMConfig(text_config=_text(tokenizer), vision_config=VISION, **ids)
    images = hf.SmolVLMImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    return config, hf.SmolVLMProcessor(images, tokenizer, hf.SmolVLMVideoProcessor(), 4, chat_template=_UTTERANCES)


def _llava(decoder, tiled=False):
    tokenizer = _tokenizer(["<image>"], "</s>", "<s>")
    text = _text(tokenizer, model_type=decoder, head_dim=8)
    text |= {"sliding_window": WINDOW} if decoder == "mistral" else {}
    parts = {
        "text_config": text,
        "vision_config": VISION,
        "image_token_index": tokenizer.convert_tokens_to_ids("<image>"),
    }
    clip = {"size": {"shortest_edge": 32}, "crop_size": _SQUARE}
    options = {"patch_size": 8, "vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    if tiled:
        images = hf.LlavaNextImageProcessor(**clip, **_GRIDS)
        return hf.LlavaNextConfig(**parts, **_GRIDS), hf.LlavaNextProcessor(
            images, tokenizer, chat_template=_INST, **options
        )
    return hf.LlavaConfig(**parts), hf.LlavaProcessor(
        hf.CLIPImageProcessor(**clip), tokenizer, chat_template=_INST, **options
    )


def _llava_onevision():
    tokenizer = _tokenizer(["<|im_start|>", "<image>", "<video>"], "<|im_end|>")
    image, video = tokenizer.convert_tokens_to_ids(["<image>", "<video>"])
    config = hf.LlavaOnevisionConfig(
        text_config=_text(tokenizer, model_type="qwen2"),
        vision_config=VISION | {"model_type": "siglip_vision_model", "vision_use_head": False},
        image_token_index=image,
        video_token_index=video,
        **_GRIDS,
    )
    template = _template(
        "<|im_start|>{{ role }} ", "<image>", "<|im_end|>", "<|im_start|>assistant{{ '\n' }}", "", True
    )
    images = hf.LlavaOnevisionImageProcessor(size=_SQUARE, **_GRIDS)
    return config, hf.LlavaOnevisionProcessor(
        images, tokenizer, hf.LlavaOnevisionVideoProcessor(), 16, "full", template
    )


def _internvl():
    named = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<IMG_CONTEXT>"}
    tokenizer = _tokenizer(["<|im_start|>"], "<|im_end|>", **named, video_token="<video>")
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 100.0}
    config = hf.InternVLConfig(
        text_config=_text(tokenizer, model_type="qwen2", rope_parameters=rope),
        vision_config=VISION,
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=4,
    )
    images = hf.GotOcr2ImageProcessor(size=_SQUARE, max_patches=4)
    template = chat_ml("<IMG_CONTEXT>{{ '\n' }}")
    return config, hf.InternVLProcessor(images, tokenizer, hf.InternVLVideoProcessor(), 4, template)


def _gemma3():
    named = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    tokenizer = _tokenizer(["<start_of_turn>", "<end_of_turn>"], "<eos>", "<bos>", **named)
    layers = ["sliding_attention", "full_attention", "sliding_attention"]
    config = hf.Gemma3Config(
        text_config=_text(tokenizer, head_dim=8, sliding_window=WINDOW, layer_types=layers, query_pre_attn_scalar=8),
        vision_config=VISION,
        mm_tokens_per_image=4,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
        tie_word_embeddings=False,  # or it would only repeat its last token
    )
    opening = "<start_of_turn>{{ 'model' if role == 'assistant' else role }}{{ '\n' }}"
    asking = "<start_of_turn>model{{ '\n' }}"
    template = _template(opening, "<start_of_image>", "<end_of_turn>{{ '\n' }}", asking, "{{ bos_token }}")
    return config, hf.Gemma3Processor(hf.Gemma3ImageProcessor(size=_SQUARE), tokenizer, template, 4)


BUILDERS = {
    **{kind: partial(_qwen, kind) for kind in ("qwen2_vl", "qwen2_5_vl", "qwen3_5")},
    **{f"llava-{decoder}": partial(_llava, decoder) for decoder in ("mistral", "qwen2", "qwen3")},
    "idefics2": _idefics2,
    "idefics2-base": partial(_idefics2, None),
    "smolvlm": _smolvlm,
    "llava_next": partial(_llava, "mistral", tiled=True),
    "llava_onevision": _llava_onevision,
    "internvl": _internvl,
    "gemma3": _gemma3,
}


def save_tiny(config, processor, folder):
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config)
    for parameter in model.parameters():
        parameter.data = torch.randn_like(parameter) * 0.3 + (parameter.ndim == 1 and bool((parameter == 1).all()))
    # Published configs ask for sampling, which every engine must ignore.
    end = processor.tokenizer.eos_token_id
    model.generation_config = hf.GenerationConfig(eos_token_id=end, do_sample=True, repetition_penalty=1.5)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
