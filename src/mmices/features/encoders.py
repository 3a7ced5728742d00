"""The retrieval encoders. They compute in float32 on every device and return unit vectors."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import tqdm

from mmices.download.weights import Weights
from mmices.features.towers import Towers, load_towers
from mmices.hardware import best_device, ready, split_on_out_of_memory
from mmices.picture import Picture
from mmices.threads import ahead


@lru_cache(maxsize=1)
def image_encoder(weights: Weights) -> Towers:
    return load_towers(weights)


@lru_cache(maxsize=1)
def text_encoder(weights: Weights) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    options = {"dtype": torch.float32, "use_kernels": False}
    model = SentenceTransformer(str(weights.path), device="cpu", model_kwargs=options)
    return ready(model.float(), best_device())


def encode_images(weights: Weights, pictures: Sequence[Picture]) -> Iterator[Tensor]:
    """One vector [width] per picture."""
    preprocess, tower, _ = image_encoder(weights)
    device = best_device()
    size = 128 if device.type == "cuda" else 16

    def prepare(start: int) -> list[Tensor]:
        return [preprocess(picture.open()) for picture in pictures[start : start + size]]

    @torch.inference_mode()
    def encode(pixels: list[Tensor]) -> list[Tensor]:
        return list(normalize(tower(torch.stack(pixels).to(device)), dim=-1).cpu())

    with tqdm(desc="Image features", total=len(pictures), unit="image", delay=1) as bar:
        for pixels in ahead(prepare, range(0, len(pictures), size), depth=8):
            yield from split_on_out_of_memory(encode, pixels)
            bar.update(len(pixels))


def encode_texts(weights: Weights, texts: Sequence[str]) -> Iterator[Tensor]:
    """One vector [width] per text. Texts of like length, side by side, waste least on padding."""
    model = text_encoder(weights)
    size = 512 if best_device().type == "cuda" else 64
    with tqdm(desc="Text features", total=len(texts), unit="text", delay=1) as bar:
        for start in range(0, len(texts), 16 * size):
            batch = list(texts[start : start + 16 * size])
            vectors = model.encode(batch, batch_size=size, convert_to_tensor=True, show_progress_bar=False)
            yield from normalize(vectors, dim=-1).cpu()
            bar.update(len(batch))


def encode_cross(weights: Weights, texts: Sequence[str]) -> Iterator[Tensor]:
    """One vector [width] per text, by an image encoder's own text tower."""
    for start in tqdm(range(0, len(texts), 256), "Text features", unit="batch", delay=1):
        with torch.inference_mode():
            vectors = image_encoder(weights).texts(list(texts[start : start + 256]))
        yield from normalize(vectors, dim=-1).cpu()


def joint_vector(vectors: Sequence[Tensor]) -> Tensor:
    """Of an example's pictures together: the direction of their mean."""
    return vectors[0] if len(vectors) == 1 else normalize(torch.stack(list(vectors)).mean(0), dim=0)
