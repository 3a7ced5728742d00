"""Ten times the queries: time should grow in step, and inference memory not at all. The model is tiny."""

import json
from argparse import Namespace
from contextlib import chdir
from pathlib import Path

from benchmarks.jobs import run_rules
from tests.goldens import spec
from tests.project import read_lines, write_dataset, write_lines


def run(options: Namespace) -> None:
    for images in (200, 2000):
        Path(str(images)).mkdir()
        with chdir(str(images)):
            write_dataset(200, images)
            write_lines(
                "test.jsonl", [row | {"question": f"{row['question']} {row['id']}"} for row in read_lines("test.jsonl")]
            )
            dataset = {"task": "vqa", "support": "train.jsonl", "queries": "test.jsonl", "images": "photos"}
            experiment = {
                "models": ["tiny"],
                "datasets": ["mine"],
                "methods": ["random"],
                "shots": [1, 2, 4, 8],
                "seeds": [0, 1, 2],
            }
            config = {
                "datasets": {"mine": dataset},
                "models": {"tiny": spec("of4b")},
                "experiments": {"bench": experiment},
                "slurm": {"job_minutes": 1e6},
            }
            Path("my.yaml").write_text(json.dumps(config))
            time, memory = run_rules(["bench"], ["write_batch", "check_metric", "check_selection", "infer"])["infer"]
        print(f"{images * 24:,} prompts: inference took {time:.1f} s and {memory:.2f} GB", flush=True)
