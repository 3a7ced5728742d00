"""`mmices ui`: MLflow's own interface, on this machine only."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote, urlencode

from mmices.config.schema import Tracking
from mmices.errors import InputError
from mmices.tracking.store import EMBEDDED, address, connect, experiment_id, without_password

_CURRENT = {"searchFilter": "tags.current = 'true'"}
_VIEW = "mmices"  # a shared view of the runs table, which is the only way to choose its columns
_NAME = "attributes.`Run Name`"
_SCORES = _CURRENT | {
    "columnOrder": [_NAME, "metrics.`score`"],  # only a column that is listed here gets its width
    "columnWidths": {_NAME: 440},
    "orderByKey": "metrics.`score`",
    "orderByAsc": False,
    "selectedColumns": [
        *(f"metrics.`{name}`" for name in ("score", "shots")),
        *(f"params.`{name}`" for name in ("model", "dataset", "method", "setting")),
    ],
}


def _runs_page(base: str, experiment: str, view: dict[str, str]) -> str:
    """Without the workflow type, MLflow opens on an empty page for tracing."""
    query = urlencode({"workflowType": "machine_learning", **view}, quote_via=quote)
    return f"{base}/#/experiments/{experiment}/runs?{query}"


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def serve(tracking: Tracking, port: int, browser: bool) -> None:
    if tracking.uri is None and not EMBEDDED.exists():
        raise InputError(f"there is no {EMBEDDED} here. Run a target first, or go to the folder in which you ran one.")
    remote = address(tracking).startswith(("http://", "https://"))
    if not remote and _listening(port):
        raise InputError(f"port {port} is in use; choose another with --port")
    try:
        client = connect(tracking)
        experiment = experiment_id(client, tracking.experiment)
        client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{_VIEW}", json.dumps(_SCORES))
        curves = client.get_experiment_by_name(f"{tracking.experiment} curves")
    except Exception as error:  # MLflow passes on the errors of whichever backend it uses
        raise InputError(without_password(f"cannot open MLflow at {address(tracking)}: {str(error)[:200]}")) from None
    base = without_password(address(tracking)).rstrip("/") if remote else f"http://127.0.0.1:{port}"
    url = _runs_page(base, experiment, {"viewStateShareKey": _VIEW})

    def announce() -> None:
        print(url, flush=True)
        if curves:
            print(_runs_page(base, curves.experiment_id, _CURRENT | {"compareRunsMode": "CHART"}), flush=True)
            print("The first address has the scores, and the second the curves over shots.", file=sys.stderr)
        if browser:
            webbrowser.open(url)

    if remote:
        announce()
    else:
        _run_server(address(tracking), port, announce)


def _run_server(store: str, port: int, announce: Callable[[], None]) -> None:
    """Until Ctrl-C."""
    options = ["--backend-store-uri", store, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    quiet = ["--uvicorn-opts", "--log-level warning"]
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *options, *quiet], stdout=sys.stderr, start_new_session=True
    )
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        print("Starting MLflow; Ctrl-C stops it.", file=sys.stderr)
        while server.poll() is None and not _listening(port):
            time.sleep(0.2)
        if server.poll() is None:
            announce()
        if server.wait():
            raise InputError(f"MLflow stopped with status {server.returncode}; its own message stands above")
    except KeyboardInterrupt:
        pass
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)  # its workers too
        server.wait()
