"""Drafts: a model's own captions, which stand in for the query text that captioning lacks."""

from pathlib import Path

from mmices.datasets.examples import Examples
from mmices.files import write_record
from mmices.inference.shards import read_cell


def write_drafts(examples: Path, shards: list[Path], answers: str, drafts: Path) -> None:
    """`answers` is the fingerprint by which the shards know the cell that drafted them."""
    data = Examples(examples)
    rows, _ = read_cell(shards, answers, data.queries["id"])
    write_record(drafts, [data.task.cut(generation) for generation in rows["generation"].to_pylist()])
