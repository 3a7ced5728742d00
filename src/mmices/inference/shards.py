"""Shards: what one inference job answered, as a row per cell and query."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mmices.errors import InputError
from mmices.files import atomic
from mmices.models.replies import Reply, ReplyRule
from mmices.results import PARQUET_OPTIONS, metadata, open_parquet

SHARD = pa.schema(
    {
        "cell": pa.string(),  # the fingerprint of its answers
        "query": pa.int32(),
        "generation": pa.string(),
        "truncated": pa.bool_(),
        "refused": pa.bool_(),
        "dropped": pa.int32(),
        "seconds": pa.float32(),
        "log_probabilities": pa.list_(pa.float32()),  # of each choice, where they were ranked
        "choice_lengths": pa.list_(pa.int32()),
        "sample": pa.string(),  # the whole prompt as JSON, for some queries
    }
)


def write_shard(shard: Path, blocks: Iterable[pa.Table], facts: dict[str, Any]) -> int:
    """Returns the number of rows."""
    rows = 0
    schema = SHARD.with_metadata(metadata(facts))
    with atomic(shard) as partial, pq.ParquetWriter(partial, schema, **PARQUET_OPTIONS) as writer:
        for block in blocks:
            writer.write_table(block)
            rows += len(block)
    return rows


def read_cell(shards: Sequence[Path], cell: str, query_ids: pa.ChunkedArray) -> tuple[pa.Table, dict[str, Any]]:
    """A cell's rows, one for each query in turn, and the facts of the jobs that made them."""
    parts = []
    facts = []
    for shard in shards:
        with open_parquet(shard) as file:
            facts.append(json.loads(file.metadata.metadata[b"mmices"]))
            parts += [block.filter(pc.equal(block["cell"], cell)) for block in file.iter_batches(use_threads=False)]
    rows = pa.Table.from_batches(parts, SHARD).sort_by("query")
    counts = np.bincount(rows["query"].to_numpy(), minlength=len(query_ids))
    if (counts != 1).any():
        query = int(np.argmax(counts != 1))
        raise InputError(f"{shards[0].parent}: query '{query_ids[query]}' has {counts[query]} predictions, not one")
    devices = {"device": ", ".join(sorted({one["device"] for one in facts}))} if "device" in facts[0] else {}
    dtypes = {"dtype": ", ".join(sorted({one["dtype"] for one in facts}))} if "dtype" in facts[0] else {}
    return rows, facts[0] | devices | dtypes


def replies_in(rows: pa.Table, facts: dict[str, Any]) -> list[Reply]:
    """Each generation, cleaned by the rule of the template that it answered."""
    return list(map(ReplyRule(**facts["reply"]).clean, rows["generation"].to_pylist()))
