"""Logging results once each, however often it is asked for."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mmices.config.schema import Tracking
from mmices.errors import InputError
from mmices.files import digest, host_lock, write_text
from mmices.reporting.entries import Entry, Sheaf
from mmices.tracking.runs import Run, cell_run, curve_run
from mmices.tracking.store import EMBEDDED, RECEIPTS, address, connect, experiment_id, without_password

_KEY, _IDENTITY = "mmices.result", "mmices.cell"


def log_results(tracking: Tracking, scores: list[Path], sheaves: list[Sheaf], receipts: dict[Path, str]) -> None:
    """A store that cannot be reached is a warning: the results are safe, and the next run logs them."""
    curves: dict[object, list[Entry]] = {}
    for sheaf in sheaves:
        for entry in sheaf.entries:
            curves.setdefault((sheaf.name, entry.panel, replace(entry.label, shots=0)), []).append(entry)
    cell_runs = {path.stem.rpartition(".")[2]: partial(cell_run, path) for path in scores}
    curve_runs = {
        digest([one.files for one in line]): partial(curve_run, line) for line in curves.values() if len(line) > 1
    }
    with host_lock(tracking.uri or EMBEDDED.absolute()):
        if tracking.uri is None and not EMBEDDED.exists():
            shutil.rmtree(RECEIPTS, ignore_errors=True)
        try:
            client = connect(tracking)
            _log(client, tracking.experiment, dict(cell_runs))
            _log(client, f"{tracking.experiment} curves", dict(curve_runs))
        except InputError:
            raise
        except Exception as error:  # MLflow passes on the errors of whichever backend it uses
            reason = f"{address(tracking)} ({str(error).splitlines()[0][:200]})"
            print(
                f"Warning: could not log to MLflow at {without_password(reason)}. No result is lost; run again to log.",
                file=sys.stderr,
            )
            return
        for receipt, content in receipts.items():
            write_text(receipt, content)


def _existing(client: Any, experiment: str) -> Iterator[Any]:
    from mlflow.entities import ViewType

    token = None
    while True:
        page = client.search_runs([experiment], run_view_type=ViewType.ALL, max_results=1000, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _log(client: Any, name: str, wanted: dict[str, Callable[[], Run]]) -> None:
    if not wanted:
        return
    experiment = experiment_id(client, name)
    logged, current = {}, {}
    for found in _existing(client, experiment):
        if key := found.data.tags.get(_KEY):
            if found.info.status == "FINISHED":  # also one that a user deleted, which should stay deleted
                logged[key] = found
                if found.data.tags.get("current") == "true":
                    current[found.data.tags[_IDENTITY]] = found.info.run_id
            elif found.info.lifecycle_stage == "active":  # left by a killed job
                client.delete_run(found.info.run_id)
    for key, make in wanted.items():
        if key in logged:
            identity, run_id = logged[key].data.tags[_IDENTITY], logged[key].info.run_id
        else:
            run = make()
            identity, run_id = run.identity, _create(client, experiment, key, run)
        if current.get(identity, run_id) != run_id:
            _mark(client, current[identity], "false")
        if key in logged and current.get(identity) != run_id:
            _mark(client, run_id, "true")
        current[identity] = run_id


def _mark(client: Any, run_id: str, current: str) -> None:
    if client.get_run(run_id).info.lifecycle_stage == "active":
        client.set_tag(run_id, "current", current)


def _create(client: Any, experiment: str, key: str, run: Run) -> str:
    from mlflow.entities import Dataset, DatasetInput, Metric, Param

    tags = run.tags | {_KEY: key, _IDENTITY: run.identity, "current": "true", "mlflow.source.name": "mmices"}
    run_id = client.create_run(
        experiment, tags=tags | ({"mlflow.note.content": run.note} if run.note else {}), run_name=run.name
    ).info.run_id
    now = int(time.time() * 1000)
    params = [
        Param(name, str(value).lower() if isinstance(value, bool) else str(value))
        for name, value in run.params.items()
        if value is not None
    ]
    client.log_batch(run_id, [Metric(name, value, now, step) for name, value, step in run.metrics], params)
    if run.dataset:
        client.log_inputs(run_id, [DatasetInput(Dataset(*run.dataset, source_type="code", source="{}"))])
    client.set_terminated(run_id)
    return run_id
