"""Logging results once each, however often it is asked for."""

import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from mmices.config.schema import Tracking
from mmices.errors import InputError
from mmices.files import host_lock, write_record
from mmices.grouping import grouped
from mmices.reporting.target_results import Entry, TargetResults
from mmices.tracking.logged import Logged, LoggedTarget, fingerprint
from mmices.tracking.runs import Run, cell_run, curve_run
from mmices.tracking.store import EMBEDDED, address, connect, embedded_is_damaged, experiment_id, without_password

_KEY = "mmices.result"
_IDENTIFYING_PARAMS = ("image_encoder", "text_encoder", "shots", "seeds")


def log_results(tracking: Tracking, targets: list[TargetResults], earlier: Logged, logged: Path) -> None:
    """A store that cannot be reached is a warning: the results are safe, and the next run logs them."""
    read = cache(cell_run)
    runs = {
        tracking.experiment: {target.name: list(map(read, target.files)) for target in targets},
        f"{tracking.experiment} curves": {target.name: list(map(curve_run, _curves(target))) for target in targets},
    }
    now = earlier
    with host_lock(tracking.uri or EMBEDDED.absolute()):
        try:
            if tracking.uri is None and embedded_is_damaged():
                raise InputError("it is damaged; delete it, and the next run fills it again")
            now = _log(connect(tracking), runs, earlier, {one.name: fingerprint(tracking, one) for one in targets})
        except Exception as error:  # MLflow passes on the errors of whichever backend it uses
            reason = without_password(f"{address(tracking)} ({str(error).splitlines()[0][:200]})")
            print(
                f"Warning: could not log to MLflow at {reason}. No result is lost; run again to log.", file=sys.stderr
            )
    write_record(logged, now)


def _curves(target: TargetResults) -> list[list[Entry]]:
    def without_shots(entry: Entry) -> object:
        return entry.panel, replace(entry.label, shots=0, zero_shot_demonstrations=None)

    lines = grouped(target.entries, without_shots)
    return [line for line in lines.values() if len(line) > 1]


def _log(
    client: Any, runs: Mapping[str, Mapping[str, list[Run]]], earlier: Logged, fingerprints: dict[str, str]
) -> Logged:
    """`runs` is by experiment and target. Afterwards the current runs are those that some table shows."""
    shown: dict[str, list[str]] = {target: [] for target in fingerprints}
    stored: dict[str, Any] = {}
    for name, by_target in runs.items():
        if not any(by_target.values()) and client.get_experiment_by_name(name) is None:
            continue
        experiment = experiment_id(client, name)
        by_key = _finished_runs(client, experiment)
        for target, wanted in by_target.items():
            for run in wanted:
                if run.key not in by_key:
                    by_key[run.key] = client.get_run(_create(client, experiment, run))
                shown[target].append(by_key[run.key].info.run_id)
        # One that a user deleted stays deleted.
        stored |= {run.info.run_id: run for run in by_key.values() if run.info.lifecycle_stage == "active"}

    now = {
        target: LoggedTarget(fingerprints[target], [one for one in ids if one in stored])
        for target, ids in shown.items()
    }
    current = {run_id for target in now.values() for run_id in target.runs}
    cells = {_identity(stored[run_id]) for run_id in current}
    others = {name: target for name, target in earlier.items() if name not in now}
    replaced = {run_id for run_id, run in stored.items() if _identity(run) in cells}
    dropped = {run_id for target in earlier.values() for run_id in target.runs}
    dropped -= {run_id for target in others.values() for run_id in target.runs}
    outdated = (replaced | dropped) - current
    for run_id in stored.keys() & (current | outdated):
        tag = "true" if run_id in current else "false"
        if stored[run_id].data.tags.get("current") != tag:
            client.set_tag(run_id, "current", tag)
    # A target that lost a run to another has to be logged again when it is next asked for.
    others = {
        name: one if outdated.isdisjoint(one.runs) else LoggedTarget("", one.runs) for name, one in others.items()
    }
    return others | {name: target for name, target in now.items() if shown[name]}


def _identity(run: Any) -> tuple[str | None, ...]:
    """Equal for results of one cell before and after its data, weights, metric or code changed."""
    return run.info.experiment_id, run.info.run_name, *map(run.data.params.get, _IDENTIFYING_PARAMS)


def _finished_runs(client: Any, experiment: str) -> dict[str, Any]:
    """Ours, by key. Those that a killed job left half written are deleted."""
    found = {}
    for run in _existing(client, experiment):
        if key := run.data.tags.get(_KEY):
            if run.info.status == "FINISHED":
                found[key] = run
            elif run.info.lifecycle_stage == "active":
                client.delete_run(run.info.run_id)
    return found


def _existing(client: Any, experiment: str) -> Iterator[Any]:
    from mlflow.entities import ViewType

    token = None
    while True:
        page = client.search_runs([experiment], run_view_type=ViewType.ALL, max_results=1000, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _create(client: Any, experiment: str, run: Run) -> str:
    from mlflow.entities import Dataset, DatasetInput, Metric, Param

    tags = run.tags | {_KEY: run.key, "current": "true", "mlflow.source.name": "mmices"}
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
