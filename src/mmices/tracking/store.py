"""Where runs are logged, and opening that place."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from mmices.config.schema import Tracking

EMBEDDED = Path("mlflow.db")
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
# A server that is down should cost seconds, not the client's default of several minutes.
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
}


def address(tracking: Tracking) -> str:
    """The embedded store's is relative, which keeps the working folder's name out of a URL."""
    return tracking.uri or f"sqlite:///{EMBEDDED}"


def without_password(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)


def current_runs() -> set[str]:
    """The ids of the embedded store's current runs, read without MLflow, which takes seconds to import."""
    query = "select run_uuid from runs join tags using (run_uuid) where key = 'current' and value = 'true'"
    try:
        return {run_id for (run_id,) in _ask_embedded(query)}
    except sqlite3.DatabaseError:
        return set()


def embedded_is_damaged() -> bool:
    try:
        return EMBEDDED.exists() and _ask_embedded("pragma quick_check") != [("ok",)]
    except sqlite3.OperationalError:  # locked or unreadable, which MLflow will say
        return False
    except sqlite3.DatabaseError:
        return True


def _ask_embedded(query: str) -> list[Any]:
    with closing(sqlite3.connect(f"file:{EMBEDDED}?mode=ro", uri=True)) as database:
        return database.execute(query).fetchall()


def connect(tracking: Tracking) -> Any:
    os.environ.update(_DEFAULTS | os.environ | SETTINGS)
    from mlflow import MlflowClient

    return MlflowClient(address(tracking))


def experiment_id(client: Any, name: str) -> str:
    if (experiment := client.get_experiment_by_name(name)) is None:
        return client.create_experiment(name, tags={"mlflow.experimentKind": "custom_model_development"})
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id
