"""Published layouts, subsets and overlap."""

import json
import shutil
from pathlib import Path

import pytest

from mmices.cells import View
from mmices.config.loading import load_config
from mmices.datasets import sources
from mmices.datasets.examples import Examples
from mmices.datasets.layouts import read_dataset
from mmices.datasets.stage import build_examples
from mmices.errors import InputError
from tests.needs import outside_data
from tests.project import read_lines, write_dataset, write_lines
from tests.server import serve


def locate(config, view):
    return sources.locate(config.datasets, config.downloads, view)


def samples(name, **changes):
    folders = {one: {"path": str(outside_data("samples") / one)} for one in ("coco", "vqav2", "okvqa", "gqa")}
    folders[name] |= changes
    return locate(load_config(overrides={"datasets": folders}), View(name))


def built(view=View("mine"), overrides=None):  # noqa: B008
    own = {"datasets": {"mine": {"task": "vqa", "support": "train.jsonl", "queries": "test.jsonl", "images": "photos"}}}
    source = locate(load_config(overrides=overrides or own), view)
    output = Path(f"{len(list(Path().iterdir()))}.parquet")
    build_examples(source, view, output)
    return Examples(output)


@pytest.mark.parametrize(
    ("name", "changes", "sizes"),
    [
        ("coco", {}, (60, 76)),
        ("vqav2", {"karpathy_filter": False}, (349, 120)),
        ("okvqa", {}, (191, 115)),
        ("gqa", {}, (1921, 1422)),
    ],
)
def test_files_that_a_user_already_has_need_no_download(name, changes, sizes):
    source = samples(name, **changes)
    sides = read_dataset(source.dataset)
    assert source.archives == ()
    assert tuple(map(len, sides)) == sizes
    assert all(Path(*example.images).is_file() and example.answers for side in sides for example in side)


def test_the_karpathy_filter_keeps_the_questions_on_test_images():
    _, every = read_dataset(samples("vqav2", karpathy_filter=False).dataset)
    splits = [{"cocoid": int(every[0].image_id), "split": "test"}, {"cocoid": int(every[-1].image_id), "split": "val"}]
    Path("splits.json").write_text(json.dumps({"images": splits}))
    assert read_dataset(samples("vqav2", karpathy="splits.json").dataset)[1] == [
        one for one in every if one.image_id == every[0].image_id
    ]


def test_questions_and_annotations_are_joined_by_id():
    shutil.copytree(outside_data("samples") / "okvqa", "okvqa", copy_function=shutil.copyfile)
    before, path = read_dataset(samples("okvqa", path="okvqa").dataset), Path("okvqa/mscoco_train2014_annotations.json")
    annotations = json.loads(path.read_text())["annotations"]
    assert (
        before[0][0].answers[0]
        == next(one for one in annotations if str(one["question_id"]) == before[0][0].id)["answers"][0]["answer"]
    )
    path.write_text(json.dumps({"annotations": annotations[::-1]}))
    assert read_dataset(samples("okvqa", path="okvqa").dataset) == before
    for content, message in [
        ({"annotations": annotations[1:]}, "no answers for question"),
        ({"data": []}, "the key 'annotations' is missing"),
    ]:
        path.write_text(json.dumps(content))
        with pytest.raises(InputError, match=f"{path}.*{message}"):
            read_dataset(samples("okvqa", path="okvqa").dataset)


def test_a_small_subset_fetches_only_its_own_images():
    with serve(outside_data("samples") / "coco") as server:
        overrides = {
            "datasets": {"okvqa": {"path": str(outside_data("samples") / "okvqa")}},
            "downloads": {"mirror": server.url},
        }
        examples = built(View("okvqa", 3, 5), overrides)
    assert sorted(f"data/coco/{name}" for name, _ in server.requests) == sorted(
        examples.paths(examples.table).flatten().to_pylist()
    )
    assert len(server.requests) == 8
    assert "train2014.zip" in locate(load_config(), View("okvqa", 3, None)).archives
    assert "train2014.zip" not in locate(load_config(), View("okvqa", 100, 500)).archives


def test_a_page_that_was_saved_as_an_image_is_fetched_again():
    shutil.copytree(outside_data("samples") / "coco", "mirror", copy_function=shutil.copyfile)
    with serve(Path("mirror").absolute()) as server:
        own = {"okvqa": {"path": str(outside_data("samples") / "okvqa")}}
        overrides = {"datasets": own, "downloads": {"mirror": server.url}}
        image = Path(built(View("okvqa", 1, 1), overrides).table["pictures"][0][0]["path"].as_py())
        sound = image.read_bytes()
        image.write_text("<html>Sign in</html>")
        built(View("okvqa", 1, 1), overrides)
        assert image.read_bytes() == sound
        image.unlink()
        Path("mirror", image.relative_to("data/coco")).write_text("<html>Sign in</html>")
        with pytest.raises(InputError, match="did not give an image"):
            built(View("okvqa", 1, 1), overrides)
    assert not image.exists()


def test_row_order_changes_nothing_and_subsets_are_nested():
    write_dataset()
    whole, small, large = built().table, built(View("mine", 2, 5)).table, built(View("mine", 4, 9)).table
    assert (len(small), len(large)) == (7, 13)
    assert set(small["id"].to_pylist()) < set(large["id"].to_pylist())
    for name in ("train.jsonl", "test.jsonl"):
        write_lines(name, read_lines(name)[::-1])
    assert built().table.equals(whole)
    assert built(View("mine", 2, 5)).table.equals(small)


def test_a_copy_of_a_support_image_counts_as_overlap(capsys):
    write_dataset()
    shutil.copy("photos/3.png", "photos/12.png")
    examples = built()
    names = examples.support["id"].to_pylist()
    own = dict(zip(examples.queries["id"].to_pylist(), examples.own_image(), strict=True))
    assert [names[row] for row in own["12-0"]] == ["3-0", "3-1"]
    assert not len(own["13-0"])
    assert "2 of 6 queries have their image, or a copy, in the support set" in capsys.readouterr().err
