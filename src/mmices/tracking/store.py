"""Where runs are logged, and opening that place."""

import os
import re
from pathlib import Path
from typing import Any

from mmices.config.schema import Tracking
from mmices.files import WORK, digest

EMBEDDED = Path("mlflow.db")
RECEIPTS = WORK / "logged"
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


def receipt(tracking: Tracking, target: str) -> Path:
    """Holds a digest of the results that were last logged for a target."""
    return RECEIPTS / digest(tracking.uri, tracking.experiment, target)


def is_logged(tracking: Tracking, proof: Path, content: str) -> bool:
    return proof.exists() and proof.read_text() == content and (tracking.uri is not None or EMBEDDED.exists())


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
