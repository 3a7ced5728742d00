"""`mmices generate`: a user's own prompts, in a model's own format."""

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from mmices.backends.backend import backend_for
from mmices.backends.environment import build_environment
from mmices.errors import InputError, listing
from mmices.models.model import Model
from mmices.options.models import LocalOptions
from mmices.picture import identify
from mmices.prompts.prompt import IMAGE, Request
from mmices.records import read_records, require_unique
from mmices.tasks import TASKS

if TYPE_CHECKING:
    from mmices.backends.engines.engine import Engine

_BLOCK = 1024


def read_requests(path: Path, default_length: int) -> list[Request]:
    records = read_records(path, ["id", "prompt"])
    require_unique((record.text("id"), record.place) for record in records)
    requests = []
    broken = []
    picture = cache(identify)
    for record in records:
        text = record.verbatim("prompt")
        files = record.items("images")
        length = (
            record.text("max_new_tokens")
            if record.fields.get("max_new_tokens") not in (None, "")
            else str(default_length)
        )
        if not length.removesuffix(".0").isdecimal() or float(length) < 1:
            raise InputError(f"{record.place}: max_new_tokens must be a whole number from 1 up, not '{length}'")
        if not text:
            raise InputError(f"{record.place}: 'prompt' is empty")
        if text.count(IMAGE) != len(files):
            raise InputError(
                f"{record.place}: the prompt has {text.count(IMAGE)} {IMAGE} and 'images' lists {len(files)}"
            )
        try:
            requests.append(
                Request(
                    record.text("id"), text, tuple(picture(record.path(file)) for file in files), int(float(length))
                )
            )
        except InputError as error:
            broken.append(f"{error} ({record.place})")
    if broken:
        raise InputError(f"{path} names images that cannot be read:{listing(broken)}")
    return requests


def generate_file(path: Path, name: str, options: LocalOptions) -> Iterator[dict[str, Any]]:
    """Each row's id, text and tokens, in the file's order."""
    requests = read_requests(path, options.max_new_tokens.get("caption", TASKS["caption"].max_new_tokens))
    model = Model.resolved(name, options)
    prompter = model.prompter
    tokens = prompter.encode(requests)
    for request, encoded in zip(requests, tokens, strict=True):
        prompter.require_fit(request, encoded)

    from tqdm import tqdm

    from mmices.engine.run import in_order

    model.announce_fallback()
    backend = backend_for(options, model.engine)
    if backend.requirements:
        build_environment(backend.requirements)
    with tempfile.TemporaryDirectory() as images, tqdm(desc="Generating", total=len(requests), unit="prompt") as bar:
        engine = cast("Engine", backend.open(model, Path(images)))
        for start in range(0, len(requests), _BLOCK):
            block = slice(start, start + _BLOCK)
            finished = []
            for batch in engine.generate(requests[block], tokens[block], prompter.decoding(experiment=False)):
                finished.append(batch)
                bar.update(len(batch))
            for request, generation in zip(requests[block], in_order(finished), strict=True):
                yield {"id": request.id, "text": prompter.decode(generation.tokens), "tokens": generation.tokens}
