"""One precision per model in a working folder, whatever hardware its jobs meet."""

import os
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING

from mmices.backends.backend import backend_for
from mmices.files import read_record, write_record
from mmices.results import PINNED_WEIGHTS, PREDICTIONS
from mmices.store.chunks import read_chunks

if TYPE_CHECKING:
    from mmices.models.model import Model


def with_pinned_precision(model: "Model") -> "Model":
    """`dtype: auto` becomes what it meant when this folder first ran these weights."""
    if getattr(model.options, "dtype", None) != "auto":
        return model
    pin = PINNED_WEIGHTS / f"{model.weights_digest}.dtype.json"
    if not pin.exists():
        proposal = pin.with_name(f".{os.urandom(8).hex()}.partial")
        write_record(proposal, _stored_dtype(model) or backend_for(model.options, model.engine).dtype(model))
        # Unlike a rename, a link fails if a job on another node was first.
        with suppress(FileExistsError):
            try:
                os.link(proposal, pin)
            except PermissionError:  # a file system without links
                proposal.replace(pin)
        proposal.unlink(missing_ok=True)
    return model.with_options(dtype=read_record(pin, str))


def _stored_dtype(model: "Model") -> str | None:
    """Of the answers that `auto` may have given before there was a pin: that of the most chunks."""
    counts: Counter[str] = Counter()
    for folder in PREDICTIONS.glob("*"):
        facts = next((facts for _, facts in read_chunks(folder, columns=[])), {})
        if facts.get("weights") == model.weights_digest and facts["format"] == 1 and facts["dtype"] != "float16":
            counts[facts["dtype"]] += len(list(folder.iterdir()))
    return max(counts, key=counts.__getitem__, default=None)
