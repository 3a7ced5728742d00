"""Feature extraction from files into the cache, against the encoder alone on ready tensors."""

from argparse import Namespace
from pathlib import Path

import torch

from benchmarks.engine import ON_GPU
from benchmarks.material import random_prompts
from benchmarks.measuring import seconds
from mmices.download.weights import resolve
from mmices.features.encoders import encode_images, encode_texts, image_encoder, text_encoder
from mmices.hardware import best_device
from mmices.tensor_cache import TensorCache


def _share(name: str, count: int, ours: float, alone: float) -> None:
    print(f"{name}: {count / ours:.1f} a second, {alone / ours:.0%} of the encoder's own rate (target 85%)", flush=True)


@torch.inference_mode()
def run(options: Namespace) -> None:
    shown = [one for prompt in random_prompts(options)[32] for one in prompt.demonstrations]
    pictures, cache, device = list({one.images[0]: None for one in shown}), TensorCache(Path("cache")), best_device()
    for name, count in (("ViT-L-14-quickgelu/openai", 32), ("ViT-B-32-quickgelu/openai", 192)):
        weights, chosen = resolve(name, "clip"), (pictures * 2048)[: 2048 if ON_GPU else count]
        preprocess, tower, _ = image_encoder(weights)
        batches = (
            torch.stack([preprocess(picture.open()) for picture in chosen]).to(device).split(128 if ON_GPU else 16)
        )
        tower(batches[0])
        alone = seconds(lambda tower=tower, batches=batches: [tower(batch) for batch in batches])
        vectors = zip(map(str, range(len(chosen))), encode_images(weights, chosen), strict=True)
        _share(name, len(chosen), seconds(lambda vectors=vectors: cache.fill(vectors)), alone)

    weights = resolve("sentence-transformers/sentence-t5-base", "folder")
    model, texts = text_encoder(weights), sorted(list({one.question for one in shown}) * (64 if ON_GPU else 2), key=len)
    size = 512 if ON_GPU else 64
    ready = [
        model.tokenizer(texts[start : start + size], padding=True, return_tensors="pt").to(device)
        for start in range(0, len(texts), size)
    ]
    alone = seconds(lambda: [model(dict(batch)) for batch in ready], 2)
    ours = seconds(lambda: cache.fill(zip(map(str, range(len(texts))), encode_texts(weights, texts), strict=True)), 2)
    _share("sentence-t5-base", len(texts), ours, alone)
