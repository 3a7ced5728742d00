"""Joining the shards into one file of generations per cell."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mmices.datasets.examples import Examples
from mmices.errors import InputError
from mmices.inference.work import Assignment, Subject
from mmices.prompts.files import demonstrations_shown
from mmices.results import read_result, write_result
from mmices.versions import code_version, library_versions


def collect(subject: Subject, assignment: Assignment, shards: list[Path]) -> None:
    examples = Examples(assignment.examples)
    tables, facts = zip(*map(read_result, shards), strict=True)
    rows = pa.concat_tables(tables)
    run: dict[str, Any] = facts[0] | {
        key: ", ".join(sorted({one[key] for one in facts})) for key in ("dtype", "device") if key in facts[0]
    }
    run |= {"model": subject.model.model_dump(mode="json"), "code": code_version(), **library_versions("mmices")}
    for number, (cell, wanted, output) in enumerate(
        zip(assignment.cells, assignment.prompts, assignment.outputs, strict=True)
    ):
        own = rows.filter(pc.equal(rows["cell"], number)).sort_by("query")
        counts = np.bincount(own["query"].to_numpy(), minlength=examples.query_count)
        for query in np.flatnonzero(counts != 1)[:1]:
            raise InputError(
                f"{cell.name}: query '{examples.queries['id'][query]}' has {counts[query]} predictions, not one"
            )
        columns = {"query_id": examples.queries["id"]} | {
            name: own[name] for name in ("generation", "dropped", "sample")
        }
        table = pa.table(columns | demonstrations_shown(examples, wanted, own["dropped"].to_numpy()))
        data = examples.facts | {"digest": assignment.examples.stem.rpartition(".")[2]}
        seconds = pc.sum(own["seconds"]).as_py()
        write_result(
            output,
            table,
            {
                "name": cell.name,
                "cell": asdict(cell),
                "order": wanted.order,
                "data": data,
                "run": run,
                "seconds": seconds,
            },
        )
    for shard in shards:
        shard.unlink(missing_ok=True)
