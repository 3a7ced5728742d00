import socket
import subprocess
import sys
from pathlib import Path

import pytest

from mmices.config.schema import Tracking
from mmices.tracking import logging
from mmices.tracking.store import connect
from tests.project import read_lines, table, write_lines

pytestmark = pytest.mark.slow


@pytest.fixture
def grid(project):
    write_lines(
        "test.jsonl",
        [row | {"answer_type": "yes/no" if "Is" in row["question"] else "other"} for row in read_lines("test.jsonl")],
    )
    project.experiment.update(methods=["random", "rices"], shots=[1, 2, 4, 16], k=[20])
    return project


def runs(name="mmices", query="", uri=None):
    client = connect(Tracking(uri=uri or f"sqlite:///{Path('mlflow.db').absolute()}", experiment=name))
    return client, client.search_runs([client.get_experiment_by_name(name).experiment_id], query)


def test_runs_are_logged_once_and_can_be_rebuilt(grid):
    grid.command("run", "try")
    client, found = runs(query="metrics.shots > 2 and params.method = 'rices'")
    assert sorted(run.info.run_name for run in found) == ["tiny mine rices 16-shot", "tiny mine rices 4-shot"]
    run = next(run for run in found if run.data.metrics["shots"] == 16)
    assert run.data.metrics["score"] == pytest.approx(float(table()[-1]["mean"]), abs=1e-4)
    assert {"score_yes_no", "score_other", "prompts_per_second", "copied"} <= run.data.metrics.keys()
    assert {"version.torch", "version.code", "weights"} <= run.data.tags.keys()
    assert "What color is the circle?" in run.data.tags["mlflow.note.content"]
    assert run.inputs.dataset_inputs[0].dataset.name == "mine"
    curves = runs("mmices curves")[1]
    assert [[point.step for point in client.get_metric_history(curve.info.run_id, "score")] for curve in curves] == [
        [1, 2, 4, 16]
    ] * 2

    assert "Nothing to be done" in grid.command("run", "try").stderr
    Path("mlflow.db").unlink()
    grid.command("run", "try")
    code = "import sqlite3 as s; print(*s.connect('mlflow.db').execute('select count() from runs'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(10,)\n"


def test_a_curve_begins_at_zero_shots(grid):
    grid.experiment["shots"] = [0, 2]
    grid.run(tracking=True)
    client, curves = runs("mmices curves")
    assert [[point.step for point in client.get_metric_history(one.info.run_id, "score")] for one in curves] == [
        [0, 2]
    ] * 2


def test_eight_processes_on_an_empty_store_give_one_experiment_and_eight_runs(grid):
    grid.run()
    code = (
        "import sys, pathlib; from mmices.config.schema import Tracking;"
        "from mmices.tracking.logging import *;"
        "files = list(map(pathlib.Path, sys.argv[1:])); entries = [Entry(Cell('', None, '', 0), files)];"
        "log_results(Tracking(experiment='mmices'), [TargetResults('', '', entries)], {}, Path('logged'))"
    )
    files = sorted(Path("results/scores").iterdir())
    command = [sys.executable, "-c", f"from mmices.cells import Cell; {code}"]
    workers = [subprocess.Popen([*command, file, files[0]]) for file in files]
    assert [worker.wait() for worker in workers] == [0] * 8
    client, found = runs()
    assert len(found) == 8
    assert sorted(one.name for one in client.search_experiments()) == ["Default", "mmices"]


def test_a_half_logged_run_is_replaced_and_an_outdated_one_is_marked(project, monkeypatch):
    project.config["mlflow"] = {"uri": f"sqlite:///{Path('mlflow.db').absolute()}"}
    with monkeypatch.context() as patch:
        patch.setattr(type(logging.connect(project.save().mlflow)), "log_batch", None)
        project.run(tracking=True)
    project.run(tracking=True)
    assert [run.info.status for run in runs()[1]] == ["FINISHED"]
    for beams, current in ((2, "2"), (3, "3")):
        project.config["models"]["tiny"]["beams"] = beams
        project.run(tracking=True)
        assert len(runs()[1]) == 2
        assert [run.data.params["beams"] for run in runs(query="tags.current = 'true'")[1]] == [current]


@pytest.fixture
def control(project):
    project.experiment["models"] = ["copy-last"]
    return project


def current(*params):
    found = runs(query="tags.current = 'true'")[1]
    return sorted((run.info.run_name, *map(run.data.params.get, params)) for run in found)


def test_the_current_runs_are_those_of_the_tables(control):
    write_lines("test.jsonl", [row | {"answers": [row["answers"]] * 4} for row in read_lines("test.jsonl")])
    name = "copy-last mine random 2-shot seed0"
    control.config["experiments"]["other"] = control.experiment.copy()
    for target, metric in (("try", "vqa"), ("try", "exact"), ("other", "vqa"), ("results/tables/try.csv", "exact")):
        control.config["datasets"]["mine"]["metric"] = metric
        control.run(target, tracking=True)
        assert current("metric") == [(name, metric)]
    assert len(runs()[1]) == 2

    control.run("other", tracking=True)
    control.experiment["shots"] = [3]
    control.run(tracking=True)
    assert current() == [(name,), (name.replace("2-", "3-"),)]
    control.experiment.update(models=["majority-vote"], shots=[1])
    control.run(tracking=True)
    assert current() == [(name,), ("majority-vote mine random 1-shot seed0",)]
    assert not control.run("try", "other", tracking=True)


def test_equal_results_are_one_run_however_often_they_are_made(control):
    control.run(tracking=True)
    Path("photos/0.png").write_bytes(Path("photos/0.png").read_bytes())
    assert "score" in control.run(tracking=True)
    control.run(tracking=True, options=["-F"])
    assert len(runs()[1]) == 1


def test_an_emptied_store_is_filled_again_and_a_truncated_one_is_named(control, capsys):
    control.run(tracking=True)
    sound = Path("mlflow.db").read_bytes()
    Path("mlflow.db").write_bytes(sound[: len(sound) // 2])
    control.run(tracking=True)
    assert "mlflow.db (it is damaged; delete it" in capsys.readouterr().err
    Path("mlflow.db").write_bytes(b"")
    assert control.run(tracking=True) == {"log_to_mlflow"}
    assert len(current()) == 1


def test_a_server_that_is_down_loses_nothing(grid, tmp_path_factory):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    grid.config["mlflow"] = {"uri": f"http://me:secret@127.0.0.1:{port}"}
    done = grid.command("run", "try")
    assert "could not log to MLflow" in done.stderr
    assert "secret" not in done.stderr
    assert len(table()) == 8

    folder = tmp_path_factory.mktemp("server")
    (folder / "mlflow.db").touch()
    with subprocess.Popen(
        [sys.executable, "-m", "mmices", "ui", "--no-browser", "--port", str(port)], cwd=folder, stdout=subprocess.PIPE
    ) as server:
        try:
            assert server.stdout.readline().startswith(b"http://127.0.0.1")
            logs = {log: log.stat().st_mtime_ns for log in Path("logs").rglob("infer*/**/*.log")}
            grid.command("run", "try")
            assert logs and all(log.stat().st_mtime_ns == then for log, then in logs.items())
            assert len(runs(uri=f"http://127.0.0.1:{port}")[1]) == 8
        finally:
            server.terminate()
    assert not Path("mlflow.db").exists()
