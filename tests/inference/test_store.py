from itertools import pairwise
from pathlib import Path

import pytest

from mmices import results
from mmices.backends.backend import Prediction
from mmices.errors import InputError
from mmices.inference.stage import cuts
from mmices.store import predictions
from mmices.store.predictions import writing

FOLDER = Path("store")
ONE = Prediction("yes", [1, 2], 0, 0.5, [-0.25, -3.0], True, [2, 3])
OTHER = ONE._replace(text="no")


def find(*keys, images=("0", "f"), folder=FOLDER):
    return predictions.find([folder], images, keys)


def test_of_two_writers_that_disagree_the_same_one_counts_whichever_came_first():
    for folder, order in ((FOLDER, (ONE, OTHER)), (Path("second"), (OTHER, ONE))):
        with writing(folder, ("10", "30"), {}) as first, writing(folder, ("10", "30"), {}) as second:
            first.add({"a": order[0]})
            second.add({"a": order[1]})
        assert len(list(folder.iterdir())) == 2
    assert find("a", "b") == find("a", "b", folder=Path("second")) in ({"a": ONE}, {"a": OTHER})


def test_only_the_chunks_near_a_jobs_images_are_read():
    for images, key in ((("10", "30"), "a"), (("20", "40"), "b")):
        with writing(FOLDER, images, {}) as writer:
            writer.add({key: ONE})
    assert [sorted(find("a", "b", images=(one, one))) for one in ("05", "10", "30", "31")] == [
        [],
        ["a"],
        ["a", "b"],
        ["b"],
    ]


def test_work_is_written_as_time_passes_and_when_the_job_is_stopped(monkeypatch):
    assert predictions.FLUSH_SECONDS <= 60
    with pytest.raises(SystemExit), writing(FOLDER, ("0", "f"), {}) as writer:
        writer.add({"a": ONE})
        assert not find("a")
        monkeypatch.setattr(writer, "_flushed", writer._flushed - predictions.FLUSH_SECONDS)
        writer.add({"b": ONE})
        assert len(find("a", "b")) == 2
        writer.add({"c": ONE})
        raise SystemExit
    assert len(find("a", "b", "c")) == 3


def test_a_later_format_is_refused_by_name(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(results, "FORMAT", 99)
        with writing(FOLDER, ("0", "f"), {}) as writer:
            writer.add({"a": ONE})
    [chunk] = FOLDER.iterdir()
    with pytest.raises(InputError, match=f"{chunk.name} has format 99"):
        find("a")


def test_no_flipped_bit_is_served():
    with writing(FOLDER, ("0", "f"), {}) as writer:
        writer.add({"a": ONE})
    [chunk] = FOLDER.iterdir()
    sound = chunk.read_bytes()
    for place in range(0, len(sound), 7):
        chunk.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
        assert find("a") == {}
    chunk.write_bytes(sound)
    assert find("a") == {"a": ONE}


@pytest.mark.parametrize("pieces", [1, 2, 3, 9])
def test_shards_cover_each_query_once_and_never_split_an_image(pieces):
    keys = "aabcc"
    shards = [keys[start:stop] for start, stop in pairwise(cuts(keys, 0, 5, pieces))]
    assert len(shards) == pieces
    assert "".join(shards) == keys
    assert sum(len(set(shard)) for shard in shards) == 3
