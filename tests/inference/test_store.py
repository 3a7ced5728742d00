from itertools import pairwise
from pathlib import Path

import pytest

from mmices import results
from mmices.errors import InputError
from mmices.inference import store
from mmices.inference.stage import cuts
from mmices.inference.store import Prediction, shelf

FOLDER, ONE = Path("store"), Prediction("yes", [1, 2], 0, 0.5)


def test_two_writers_of_one_prediction_do_no_harm():
    with shelf(FOLDER, "10", "30", {}) as first, shelf(FOLDER, "20", "40", {}) as second:
        first.add({"a": ONE})
        second.add({"a": ONE, "b": ONE._replace(text="no")})
    with shelf(FOLDER, "25", "25", {}) as reader:
        assert reader.find(["a", "b", "c"]) == {"a": ONE, "b": ONE._replace(text="no")}


def test_work_is_written_as_time_passes_and_when_the_job_is_stopped(monkeypatch):
    assert store.FLUSH_SECONDS <= 60
    with pytest.raises(SystemExit), shelf(FOLDER, "0", "f", {}) as writer:
        writer.add({"a": ONE})
        assert not writer.find(["a"])
        monkeypatch.setattr(writer, "_flushed", writer._flushed - store.FLUSH_SECONDS)
        writer.add({"b": ONE})
        assert len(writer.find(["a", "b"])) == 2
        writer.add({"c": ONE})
        raise SystemExit
    assert len(writer.find(["a", "b", "c"])) == 3


def test_a_later_format_and_a_damaged_chunk_are_refused_by_name(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(results, "FORMAT", 99)
        with shelf(FOLDER, "0", "f", {}) as writer:
            writer.add({"a": ONE})
    [chunk] = FOLDER.iterdir()
    with pytest.raises(InputError, match=f"{chunk.name} has format 99"):
        writer.find(["a"])
    chunk.write_bytes(chunk.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{chunk.name} is damaged"):
        writer.find(["a"])


@pytest.mark.parametrize("pieces", [1, 2, 3, 9])
def test_shards_cover_each_query_once_and_never_split_an_image(pieces):
    keys = "aabcc"
    shards = [keys[start:stop] for start, stop in pairwise(cuts(keys, 0, 5, pieces))]
    assert len(shards) == pieces
    assert "".join(shards) == keys
    assert sum(len(set(shard)) for shard in shards) == 3
