"""The whole paper in miniature: the sample data as archives, and the goldens in place of its models."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

from mmices.config.loading import load_config
from tests.goldens import GOLDENS, spec
from tests.needs import ROOT, outside_data

STAND_INS = {"of-4b": "of4b", "of-9b": "of9b", "idefics-9b": "idefics"}  # each further model costs a minute


def write_archives(folder):
    """Under the published names, with the published layout inside. Returns their entries for the config."""
    samples = outside_data("samples")
    coco, gqa = samples / "coco", samples / "gqa"
    contents = {
        "train2014.zip": (coco, coco.glob("train2014/*")),
        "val2014.zip": (coco, coco.glob("val2014/*")),
        "annotations_trainval2014.zip": (coco, coco.glob("annotations/*")),
        "caption_datasets.zip": (coco, [coco / "dataset_coco.json"]),
        "questions1.2.zip": (samples, gqa.glob("*.json")),
        "images.zip": (gqa, gqa.glob("images/*")),
        **{f"{file.name}.zip": (file.parent, [file]) for file in samples.glob("okvqa/*.json")},
        **{
            f"v2_{kind}_{side}_mscoco.zip": (
                samples / "vqav2",
                samples.glob(f"vqav2/*{side.lower()}2014_{kind.lower()}.json"),
            )
            for kind in ("Questions", "Annotations")
            for side in ("Train", "Val")
        },
    }
    for name, (root, files) in contents.items():
        with zipfile.ZipFile(folder / name, "w") as archive:
            for file in files:
                archive.write(file, file.relative_to(root))
    assert contents.keys() <= load_config().downloads.archives.keys()
    checksums = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in contents}
    return {name: {"sha256": checksum, "megabytes": 10} for name, checksum in checksums.items()}


def write_config(folder: Path, mirror, checksums, text_encoder):
    """Beside a copy of the workflow files, so that the commands can be typed as in the manual."""
    for name in ("workflow", "profiles", "slurm"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "Snakefile", folder)
    config = {
        "downloads": {"mirror": mirror, "archives": checksums},
        "encoders": {"image": str(GOLDENS / "clip"), "text": str(text_encoder)},
        "models": {name: spec(golden) for name, golden in STAND_INS.items()},
        "datasets": {"vqav2": {"karpathy_filter": False}},
        "paper": {
            "models": list(STAND_INS),
            "shots": [0, 4],
            "seeds": [0, 1],
            "k": 20,
            "k_ablation": [10, 20],
            "draft_shots": 4,
            "max_queries": 8,
            "probe_queries": 6,
        },
        "slurm": {"partition": "gpu", "gpu_type": "a100", "cpus": 1},
    }
    (folder / "my.yaml").write_text(json.dumps(config))
