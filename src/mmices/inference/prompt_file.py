"""`mmices generate`: a user's own prompts, in a model's own format."""

import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from mmices.backends.backend import backend_for
from mmices.backends.environment import build_environment
from mmices.errors import InputError, listing
from mmices.models.model import Model
from mmices.options.models import LocalOptions
from mmices.picture import identify
from mmices.prompts.prompt import IMAGE, Request
from mmices.records import Record, read_records, require_unique

if TYPE_CHECKING:
    from mmices.backends.engines.engine import Engine
    from mmices.models.text.chat import ChatPrompter

_BLOCK = 1024
_DEFAULT_LENGTH = 20
_ROLES = ("system", "user", "assistant")


class _Row(NamedTuple):
    """A request, whose text is empty until its turns, if it has any, are rendered."""

    request: Request
    turns: list[tuple[str, str]]
    place: str


def _read_rows(path: Path, default_length: int) -> list[_Row]:
    records = read_records(path, ["id"])
    require_unique((record.text("id"), record.place) for record in records)
    picture = cache(identify)
    rows = []
    broken = []
    for record in records:
        turns = _turns(record)
        text = "" if turns else record.verbatim("prompt")
        if not text and not turns:
            raise InputError(f"{record.place}: 'prompt' is empty")
        files = record.items("images")
        marked = text.count(IMAGE) + sum(content.count(IMAGE) for _, content in turns)
        if marked != len(files):
            raise InputError(f"{record.place}: the prompt has {marked} {IMAGE} and 'images' lists {len(files)}")
        length = _length(record) or default_length
        try:
            images = tuple(picture(record.path(file)) for file in files)
            rows.append(_Row(Request(record.text("id"), text, images, length), turns, record.place))
        except InputError as error:
            broken.append(f"{error} ({record.place})")
    if broken:
        raise InputError(f"{path} names images that cannot be read:{listing(broken)}")
    return rows


def _length(record: Record) -> int | None:
    if not record.has("max_new_tokens"):
        return None
    length = record.text("max_new_tokens")
    if not length.removesuffix(".0").isdecimal() or float(length) < 1:
        raise InputError(f"{record.place}: max_new_tokens must be a whole number from 1 up, not '{length}'")
    return int(float(length))


def _turns(record: Record) -> list[tuple[str, str]]:
    if not record.has("messages"):
        return []
    messages = record.structure("messages")
    is_sound = isinstance(messages, list) and all(
        isinstance(one, dict) and one.get("role") in _ROLES and isinstance(one.get("content"), str) for one in messages
    )
    if record.has("prompt") or not is_sound or messages[-1]["role"] != "user":
        raise InputError(
            f"{record.place}: give either 'prompt' or 'messages', a list that ends with the user's turn, "
            'such as [{"role": "user", "content": "<image>Where is it?"}]'
        )
    return [(message["role"], message["content"]) for message in messages]


def _request(model: Model, row: _Row, raw: bool) -> Request:
    prompter = cast("ChatPrompter", model.prompter)
    has_chat = hasattr(prompter, "conversation") and prompter.processor.chat_template
    if not row.turns:
        opening = prompter.assistant_opening.split()[:1] if has_chat and not raw and not model.options.template else []
        if opening and opening[0] not in row.request.text:
            raise InputError(
                f"{row.place}: '{model.name}' is a chat model, and this prompt lacks its template. Give 'messages' in "
                'place of it, such as [{"role": "user", "content": "<image>Where is it?"}], or add --raw.'
            )
        return row.request
    if not has_chat:
        raise InputError(f"{row.place}: '{model.name}' has no chat template; give its own text as 'prompt'")
    turns = row.turns
    if model.options.system and turns[0][0] != "system":
        turns = [("system", model.options.system), *turns]
    return row.request._replace(text=prompter.conversation([_turn(prompter, *turn) for turn in turns]))


def _turn(prompter: "ChatPrompter", role: str, content: str) -> dict[str, Any]:
    """Images that open a turn go where the template puts them; later ones stay where they are in the text."""
    pieces = content.split(IMAGE)
    opening = next((count for count, piece in enumerate(pieces) if piece), len(pieces) - 1)
    return prompter.turn(role, IMAGE.join(map(prompter.plain, pieces[opening:])), opening)


def generate_file(path: Path, name: str, options: LocalOptions, raw: bool = False) -> Iterator[dict[str, Any]]:
    """Each row's id, text and tokens, in the file's order. `raw` lets a chat model have text without its template."""
    rows = _read_rows(path, options.max_new_tokens.get("caption", _DEFAULT_LENGTH))
    model = Model.resolved(name, options)
    prompter = model.prompter
    requests = [_request(model, row, raw) for row in rows]
    tokens = prompter.encode(requests)
    for request, encoded in zip(requests, tokens, strict=True):
        prompter.require_fit(request, encoded)

    from tqdm import tqdm

    from mmices.grouping import in_order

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
