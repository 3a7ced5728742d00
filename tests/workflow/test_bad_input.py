"""Bad input stops the run with one message, before any GPU job, and finished work is kept."""

from pathlib import Path

import nltk
import pytest
import torch

from mmices.download import http
from mmices.errors import InputError
from tests.goldens import GOLDENS, spec
from tests.project import GPU_RULES, read_lines, write_lines


def missing_image(project, monkeypatch):
    Path("photos/3.png").unlink()
    return r"photos/3.png: No such file or directory \(train.jsonl, line 7\)"


def duplicate_id(project, monkeypatch):
    write_lines("test.jsonl", read_lines("test.jsonl") * 2)
    return "test.jsonl, line 7: duplicate id '12-0'"


def too_many_shots(project, monkeypatch):
    project.experiment.update(shots=[25], k=[200])
    return "mine: 25 shots need 25 support examples, but there are only 24"


def missing_tensor(project, monkeypatch):
    state = torch.load(GOLDENS / "of3b/checkpoint.pt")
    del state["lang_encoder.transformer.blocks.1.gated_cross_attn_layer.attn.to_q.weight"]
    torch.save(state, "checkpoint.pt")
    project.config["models"]["tiny"] = spec("of3b", checkpoint="checkpoint.pt")
    return r"(?s)model 'tiny'.*blocks.1.gated_cross_attn_layer.attn.to_q.weight is missing"


def prompt_too_long(project, monkeypatch):
    project.config["models"]["tiny"]["context"] = 64
    project.experiment.update(methods=["random"], shots=[20])
    return r"the prompt for '1\d-\d' has \d+ tokens.*limit is 64"


def no_java(project, monkeypatch):
    project.config["datasets"]["mine"]["task"] = "caption"
    project.experiment["draft_shots"] = [2]
    monkeypatch.setenv("PATH", "")
    return "needs Java"


def no_nltk_data(project, monkeypatch):
    write_lines("test.jsonl", [row | {"answers": ["a"] * 10} for row in read_lines("test.jsonl")])
    project.config["datasets"]["mine"]["metric"] = "okvqa"
    project.config["downloads"] = {"mirror": "http://127.0.0.1:9"}
    monkeypatch.setattr(nltk.data, "path", [])
    monkeypatch.setattr(http, "BACKOFF_SECONDS", 0)
    return "needs NLTK's data.*data/archives/punkt_tab.zip"


@pytest.mark.parametrize(
    "fault", [missing_image, duplicate_id, too_many_shots, missing_tensor, prompt_too_long, no_java, no_nltk_data]
)
def test_stops_before_any_gpu_job(project, monkeypatch, fault):
    project.run()
    finished = {file: file.read_bytes() for file in Path("results").glob("[gst]*/*")}
    project.experiment["methods"] = ["random", "mmices"]
    message = fault(project, monkeypatch)
    with pytest.raises(InputError, match=message):
        project.run()
    assert not set(project.ran) & GPU_RULES
    assert len(finished) == 6
    assert all(file.read_bytes() == content for file, content in finished.items())
