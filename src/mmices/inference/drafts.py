"""Drafts: a model's own answers or captions, which stand in for the query's true ones in selection."""

from pathlib import Path

from mmices.datasets.examples import Examples
from mmices.features.modalities import text_of
from mmices.files import write_record
from mmices.inference.shards import read_cell, replies_in


def write_drafts(examples: Path, shards: list[Path], answers: str, drafts: Path) -> None:
    """`answers` is the fingerprint by which the shards know the cell that drafted them."""
    data = Examples(examples)
    rows, facts = read_cell(shards, answers, data.queries["id"])
    pairs = zip(data.queries["question"].to_pylist(), replies_in(rows, facts), strict=True)
    write_record(drafts, [text_of("answered", data.task, question, reply.answer) for question, reply in pairs])
