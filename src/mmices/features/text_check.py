"""Whether a text encoder can tell a dataset's texts apart, judged by its tokenizer alone."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmices.download.weights import Weights
from mmices.errors import InputError
from mmices.files import read_json
from mmices.normalisation import normalise

_MOST_TEXTS = 20_000
_MOST_CONFUSED = 0.1  # the share of texts that may have the tokens of another
_MOST_UNKNOWN = 0.5  # the share of characters that the tokenizer may lack
_REMEDY = "such as `encoders: {text: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2}`"


def require_distinguishable(texts: Sequence[str], encoder: Weights) -> None:
    spread = texts[:: max(1, len(texts) // _MOST_TEXTS)]
    distinct = list({normalise(text): text for text in spread}.values())
    tokenizer, unknown, limit = _tokenizer(encoder.path)
    encodings = tokenizer.encode_batch(distinct, add_special_tokens=False)
    lost = [
        sum(end - start for token, (start, end) in zip(one.ids, one.offsets, strict=True) if token == unknown)
        for one in encodings
    ]
    by_tokens = defaultdict(list)
    for text, encoding in zip(distinct, encodings, strict=True):
        by_tokens[tuple(encoding.ids[: limit - 1])].append(text)  # one place is the end token's
    tokens, alike = max(by_tokens.items(), key=lambda entry: len(entry[1]))
    confused = sum(len(group) for group in by_tokens.values() if len(group) > 1)

    name = f"the text encoder {encoder.location}"
    if confused > _MOST_CONFUSED * len(distinct) and len(tokens) == limit - 1:
        raise InputError(
            f"{name} reads only a text's first {limit} tokens, and in those {confused:,} of {len(distinct):,} texts "
            f"equal another, such as '{alike[0][:60]}...'. Move what they share to the dataset's `instruction`."
        )
    if confused > _MOST_CONFUSED * len(distinct):
        raise InputError(
            f"{name} cannot tell {confused:,} of {len(distinct):,} texts from another, such as '{alike[0][:60]}' and "
            f"'{alike[1][:60]}', since it lacks their characters. Choose one that knows the language, {_REMEDY}."
        )
    if sum(lost) > _MOST_UNKNOWN * sum(len("".join(text.split())) for text in distinct):
        example = distinct[lost.index(max(lost))]
        raise InputError(
            f"{name} lacks most characters of texts such as '{example[:60]}'. "
            f"Choose one that knows the language, {_REMEDY}."
        )


def _tokenizer(folder: Path) -> tuple[Any, int | None, int]:
    """The tokenizer, its token for what it does not know, and the most tokens that the encoder reads."""
    settings: dict[str, Any] = {}
    for name in ("config.json", "special_tokens_map.json", "tokenizer_config.json", "sentence_bert_config.json"):
        settings |= read_json(folder / name) if (folder / name).exists() else {}
    if (folder / "tokenizer.json").exists():  # spares the seconds that importing the encoder takes
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    else:
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"use_kernels": False})
        tokenizer = model.tokenizer.backend_tokenizer
    tokenizer.no_truncation()
    tokenizer.no_padding()
    unknown = settings.get("unk_token") or "<unk>"
    limits = [settings.get(key) or 1 << 20 for key in ("model_max_length", "max_position_embeddings")]
    limit = settings.get("max_seq_length") or min(limits)
    return tokenizer, tokenizer.token_to_id(unknown["content"] if isinstance(unknown, dict) else unknown), int(limit)
