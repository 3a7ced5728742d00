"""The disk, memory and time that a run is expected to need; and what happens where one model or the disk fails it."""

import shutil
from pathlib import Path
from unittest import mock

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from mmices.backends.engines import caching
from mmices.config.loading import load_config
from mmices.errors import InputError
from mmices.files import files_under
from mmices.workflow import disk, estimates, sizes
from mmices.workflow.forecast import forecast
from mmices.workflow.paths import Paths
from tests.goldens import spec
from tests.project import stored_predictions, write_dataset


def bytes_in(folder):
    return sum(file.stat().st_size for file in files_under([Path(folder)]))


@pytest.mark.parametrize("model", ["of4b", "qwen3_vl", "idefics3", "llava"])
def test_the_disk_forecast_is_within_a_quarter_of_what_is_written(project, chat_models, model):
    write_dataset(support_images=150, query_images=20)
    for number in range(0, 170, 2):
        Image.open(f"photos/{number}.png").resize((24, 24)).save(f"photos/{number}.png")
    if model != "of4b":
        project.config["models"]["tiny"] = {"family": "transformers", "path": str(chat_models(model))}
    project.config["models"]["tiny"] |= {"dtype": "float32", "max_new_tokens": {"vqa": 3}}
    project.experiment.update(methods=["random", "mmices"], shots=[2])
    plan = project.plan()
    cache, results = disk.image_cache_need(plan).size, disk.results_need(plan).size
    assert f"{disk.gigabytes(cache)} of image cache in results/cache/images" in forecast(plan)
    project.run()
    assert cache == pytest.approx(bytes_in("results/cache/images"), rel=0.25)
    assert cache + results == pytest.approx(bytes_in("results"), rel=0.25)


def test_downloads_that_do_not_fit_are_refused_before_they_start(project, monkeypatch):
    project.experiment["datasets"] = ["gqa"]
    project.config["downloads"] = {"mirror": "http://127.0.0.1:9"}
    monkeypatch.setattr(disk, "free_bytes", lambda folder: 30e9)
    with pytest.raises(InputError, match=r"needs 46\.6 GB of data in data, where 30\.0 GB are free.*downloads\.folder"):
        project.run()
    assert not project.ran


def test_java_is_asked_for_before_a_download_unless_the_run_stops_short_of_scoring(project, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if name == "java" else which(name))
    monkeypatch.setattr(disk, "free_bytes", lambda folder: 1e12)
    project.experiment["datasets"] = ["coco"]
    project.config["downloads"] = {"mirror": "http://127.0.0.1:9"}
    with pytest.raises(InputError, match=r"nothing was started.*\n.*needs `java`"):
        project.run()
    assert project.run(options=["--until", "check_model"]) == {"download_weights", "check_model"}


@pytest.mark.parametrize("bound", ["setting", "disk", "quota"])
def test_an_image_cache_that_does_not_fit_is_bounded_and_gives_the_same_answers(project, monkeypatch, bound):
    project.run()
    expected, whole = project.predictions(), bytes_in("results/cache/images")
    shutil.rmtree("results")
    monkeypatch.setattr(caching, "_IMAGES_IN_MEMORY", 3)
    if bound == "setting":
        project.config["image_cache_gigabytes"] = whole / 3e9
    elif bound == "disk":
        monkeypatch.setattr(shutil, "disk_usage", lambda folder: mock.Mock(total=1e12, free=10e9))
    else:
        monkeypatch.setattr("mmices.tensor_cache.save_file", mock.Mock(side_effect=OSError(122, "Disk quota exceeded")))
    project.run()
    assert project.predictions() == expected
    held = bytes_in("results/cache/images") if Path("results/cache/images").exists() else 0
    assert held < whole / 2
    assert (held > 0) == (bound == "setting")


def test_memory_follows_the_weight_files(project):
    paths = Paths(load_config())
    assert estimates.memory_mb(paths, "idefics-9b") == 12_000 + 35_700 * 1.5
    tiny = Paths(project.save())
    stored = sum(bytes_in(spec("of4b")[role]) for role in ("checkpoint", "language_model", "vision"))
    assert sizes.weight_bytes(tiny, "tiny") == pytest.approx(2 * stored)  # float32, from files that may have 16 bits


def test_a_model_that_falls_back_is_given_its_engines_time(project, chat_models):
    def minutes(kind, **options):
        project.config["models"]["tiny"] = {"family": "transformers", "path": str(chat_models(kind)), "billions": 7}
        project.config["models"]["tiny"] |= options
        plan = project.plan()
        return estimates.inference_minutes(plan.paths, plan.pending_cells)

    assert minutes("llava_next") == minutes("llava", engine="general") == pytest.approx(2 * minutes("llava"))
    assert minutes("llava", engine="reference") == pytest.approx(30 * minutes("llava"))


def test_one_models_failure_leaves_the_others_running_and_an_extra_tensor_can_be_waived(project, chat_models):
    folder = Path(shutil.copytree(chat_models("llava"), "padded"))
    save_file(load_file(folder / "model.safetensors") | {"value.head": torch.ones(2)}, folder / "model.safetensors")
    project.config["models"]["padded"] = {"family": "transformers", "path": "padded", "max_new_tokens": {"vqa": 2}}
    project.experiment.update(models=["padded", "tiny"], methods=["rices"])
    with pytest.raises(InputError, match=r"value\.head is not expected\n.*`ignore_tensors`"):
        project.run()
    assert stored_predictions() == 6
    project.config["models"]["padded"]["ignore_tensors"] = "value.*"
    assert project.computed_by() == 6
