"""`family: openai`, against a mock and against llama.cpp. There are 6 queries."""

import base64
import io
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
from PIL import Image, ImageDraw

from mmices.errors import InputError
from mmices.picture import identify
from mmices.prompts.openai_format import data_url
from mmices.workflow.forecast import forecast
from tests.chat_server import KEY, chat_server, completion
from tests.needs import ROOT, program
from tests.project import executable, stored_predictions, table, write_lines


@pytest.fixture
def server(project, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with chat_server() as running:
        project.config["models"]["tiny"] = {"family": "openai", "url": running.url, "name": "my-model"}
        project.config["models"]["tiny"] |= {"api_key_env": "MY_KEY", "concurrency": 3}
        running.options = project.config["models"]["tiny"]
        yield running


def decoded(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def assert_no_key_is_kept(*texts):
    files = [file.read_bytes() for file in Path().rglob("*") if file.is_file()]
    assert not any(KEY.encode() in content for content in [*files, *map(str.encode, texts)])


def test_requests_are_planned_sent_concurrently_and_paid_once(project, server):
    project.experiment.update(models=["tiny", "copy-last"], shots=[1, 2])
    assert "tiny: at most 12 requests with 30 images" in forecast(project.plan())
    server.delay = 0.05
    assert "infer" not in project.run("try", "report", tracking=True)
    parts = [part for body in server.requests for turn in body["messages"][::2] for part in turn["content"]]
    assert (len(server.requests), sum(part["type"] == "image_url" for part in parts), server.most_active) == (12, 30, 3)
    assert {(body["temperature"], body["max_tokens"]) for body in server.requests} == {(0, 32)}
    found = [one["prediction"] for one in project.predictions()]
    assert found[:12] == found[12:]

    server.options |= {"concurrency": 1, "max_new_tokens": {"vqa": 40}}
    project.experiment["shots"] = [1, 2, 3]
    project.run()
    assert len(server.requests) == 18
    assert_no_key_is_kept()


def test_requests_that_begin_alike_are_sent_together(project, server):
    server.options["concurrency"] = 1
    project.experiment["shots"] = [1, 2, 3]
    project.run()
    firsts = [str(body["messages"][:2]) for body in server.requests]
    assert firsts == sorted(firsts, key=firsts.index)


def test_passing_faults_are_retried(project, server):
    server.options["timeout"] = 0.5
    error = {"error": {"message": "later"}}
    server.faults = [(429, error), (500, error), (200, b"<html>"), None, "timeout", "drop", (200, {"choices": []})]
    project.experiment["models"] = ["tiny", "copy-last"]
    project.run()
    found = [one["prediction"] for one in project.predictions()]
    assert found[:6] == found[6:] and len(server.requests) == 12


@pytest.mark.parametrize(
    ("fault", "message"),
    [((500, {"error": {"message": "down"}}), "answered 500"), ((200, b"{"), "not chat completions")],
)
def test_a_lasting_fault_stops_the_run_and_loses_nothing(project, server, fault, message):
    server.options |= {"retries": 2, "concurrency": 1}
    server.faults = [None, None, fault, fault, fault]
    with pytest.raises(InputError, match=message):
        project.run()
    assert stored_predictions() == 2
    assert project.computed_by() == 4 and len(server.requests) == 9


def test_refusals_and_empty_replies_are_counted(project, server):
    server.faults = [
        (200, completion(None, refusal="I cannot")),
        (200, completion("", "content_filter")),
        (400, {"error": {"code": "content_filter", "message": "no"}}),
        (200, completion(None)),
        (200, completion("a long", "length")),
    ]
    project.run()
    assert [table()[0][name] for name in ("refused", "empty", "truncated")] == ["3.0", "4.0", "1.0"]
    assert "Of 6 served replies, 3 were refusals and 1 empty" in Path("results/tables/try.md").read_text()


@pytest.mark.parametrize(
    ("change", "message", "requests"),
    [
        ({"key": "another"}, "refused the key in MY_KEY", 0),
        ({"name": "typo"}, r"answered 404 for the model 'typo'.*for \[key\]", 1),
        ({"api_key_env": "UNSET"}, "variable UNSET is not set", 0),
        ({"api_key_env": None}, "wants a key", 0),
    ],
)
def test_a_wrong_key_or_model_stops_the_run_at_once(project, server, monkeypatch, capsys, change, message, requests):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.key = change.pop("key", KEY)
    server.options |= change
    with pytest.raises(InputError, match=message) as error:
        project.run()
    assert len(server.requests) == requests
    assert_no_key_is_kept(str(error.value), *capsys.readouterr())


@pytest.mark.parametrize("change", [{"api_key_env": KEY}, {"url": f"http://me:{KEY}@127.0.0.1/v1"}])
def test_a_key_in_the_config_is_refused_and_not_repeated(project, server, change):
    server.options |= change
    with pytest.raises(InputError, match=r"models\.tiny\.") as error:
        project.plan()
    assert KEY not in str(error.value)


def test_choices_are_generated_and_parameters_passed_on(project, server):
    project.config["datasets"]["mine"]["task"] = "choice"
    server.options["parameters"] = {"temperature": None, "chat_template_kwargs": {"enable_thinking": False}, "seed": 3}
    server.faults = [(400, {"error": {"param": "max_tokens", "code": "unsupported_parameter"}})]
    project.run()
    sent = server.requests[-1]
    assert "Choices:\n- 2\n- 3" in sent.pop("messages")[-1]["content"][-1]["text"]
    assert sent == {
        "model": "my-model",
        "max_completion_tokens": 32,
        "chat_template_kwargs": {"enable_thinking": False},
        "seed": 3,
    }
    assert "Choices were read from generated replies for tiny" in Path("results/tables/try.md").read_text()


def test_a_server_gets_the_pixels_that_a_local_model_would():
    image = Image.effect_noise((40, 20), 50).convert("RGB")
    exif = Image.Exif()
    exif[274] = 6  # to be turned
    image.save("plain.jpg")
    image.save("turned.jpg", exif=exif)
    image.convert("LA").save("other.tiff")
    for picture in map(identify, ["plain.jpg", "turned.jpg", "other.tiff"]):
        sent = decoded(data_url(picture, None))
        assert sent.tobytes() == picture.open().tobytes() and not sent.getexif()
    assert decoded(data_url(identify("plain.jpg"), 200)).size == (20, 10)


def test_a_phones_photograph_is_sent_upright_and_at_about_its_files_size():
    exif = Image.Exif()
    exif[274] = 6  # to be turned
    Image.effect_noise((400, 300), 50).convert("RGB").resize((2000, 1500)).save("phone.jpg", exif=exif, quality=92)
    picture = identify("phone.jpg")
    url = data_url(picture, None)
    sent = decoded(url)
    assert sent.size == (1500, 2000) and not sent.getexif()
    assert np.abs(np.asarray(sent, int) - np.asarray(picture.open())).mean() < 1
    assert len(url) < 2.5 * Path("phone.jpg").stat().st_size


@pytest.mark.slow
def test_a_run_that_is_killed_midway_pays_for_nothing_twice(project, server):
    server.options["concurrency"] = 1
    server.faults = [None, None, None, "timeout"]
    project.write()
    command = [executable("mmices"), "run", "try", "--configfile", "my.yaml"]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as run:
        deadline = time.monotonic() + 200
        while stored_predictions() < 3 and run.poll() is None and time.monotonic() < deadline:
            time.sleep(0.1)
        os.killpg(run.pid, signal.SIGKILL)
    assert stored_predictions() == 3
    assert "computed 3 of 6" in project.command("run", "try").stderr
    assert len(server.requests) == 7
    assert_no_key_is_kept()


@pytest.fixture
def llama_server(tmp_path_factory):
    command = [program("llama-server"), "-m", "model.gguf", "--mmproj", "mmproj.gguf", "--api-key", KEY]
    folder = tmp_path_factory.mktemp("gguf")
    subprocess.run([sys.executable, ROOT / "tests/smolvlm_to_gguf.py", folder], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command += ["-fa", "off", "-ctk", "f32", "-ctv", "f32", "-c", "2048", "--no-warmup", "--host", "127.0.0.1"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([*command, "--port", str(port)], cwd=folder, stderr=log) as process,
    ):
        try:
            for _ in range(600):
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                assert process.poll() is None, (folder / "log").read_text()[-2000:]
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
    for file in folder.glob("*.gguf"):
        file.unlink()


@pytest.mark.slow
def test_smolvlm_behind_llama_cpp(project, llama_server, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    rows = []
    for colour in ("green", "red", "blue"):
        image = Image.new("RGB", (256, 256), "white")
        ImageDraw.Draw(image).ellipse((48, 48, 208, 208), colour)
        image.save(f"photos/{colour}.png")
        rows.append({"image": f"{colour}.png", "question": "What color is the circle?", "answers": colour})
    write_lines("train.jsonl", rows[:1])
    write_lines("test.jsonl", rows[1:])
    served = {"family": "openai", "url": llama_server, "name": "smolvlm", "api_key_env": "MY_KEY", "concurrency": 1}
    project.config["models"]["tiny"] = served | {"max_new_tokens": {"vqa": 6}}
    project.experiment["shots"] = [1]
    assert project.computed_by() == 2
    assert table()[0]["mean"] == "100.0", project.predictions()
    assert_no_key_is_kept()
