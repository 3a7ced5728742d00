"""Drafts: a model's own captions, which stand in for the query text that captioning lacks."""

from pathlib import Path

from mmices.datasets.examples import Examples
from mmices.files import write_record
from mmices.inference.shards import read_cell, replies_in


def write_drafts(examples: Path, shards: list[Path], answers: str, drafts: Path) -> None:
    """`answers` is the fingerprint by which the shards know the cell that drafted them."""
    rows, facts = read_cell(shards, answers, Examples(examples).queries["id"])
    write_record(drafts, [reply.answer for reply in replies_in(rows, facts)])
