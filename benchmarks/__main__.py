"""python -m benchmarks [SECTION ...]"""

import argparse
import os
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from statistics import median

from benchmarks.measuring import FIGURES

SECTIONS = (
    "flamingo",
    "idefics",
    "smolvlm",
    "smolvlm_large",
    "qwen",
    "ranking",
    "many_shots",
    "footprint",
    "host_thread",
    "selection",
    "library",
    "features",
    "scoring",
    "waits",
    "interfaces",
    "scaling",
    "full_size",
    "of3b",
    "gpu",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"by default all of: {', '.join(SECTIONS)}")
parser.add_argument("--data", type=Path, help="a folder with coco/ and vqav2/ in their official layouts; else `scenes`")
parser.add_argument("--dtype", default="auto")
parser.add_argument("--cut", type=int, help="divides every part's depth; by default 8 on a CPU and 1 on a GPU")
parser.add_argument("--queries", type=int, default=120)
parser.add_argument("--repeats", type=int, default=1, help="runs of each section, whose medians are then printed")
options = parser.parse_args()
if unknown := set(options.sections) - set(SECTIONS):
    parser.error(f"no section is named {', '.join(unknown)}")
options.data = options.data and options.data.absolute()
root = Path(__file__).absolute().parents[1]
os.environ.setdefault("MMICES_ENVS", str(root / "results/cache/envs"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(root)]))
os.environ["TQDM_DISABLE"] = "1"
import tqdm  # noqa: E402, F401 - reads the variable now; the workflow's jobs keep their bars

del os.environ["TQDM_DISABLE"]

for section in options.sections or SECTIONS:
    module = import_module(f"benchmarks.{section}")
    for _ in range(options.repeats):
        print(f"\n## {section}", flush=True)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            module.run(options)
    if options.repeats > 1:
        print(f"\n## {section}: medians of {options.repeats}")
        print(*(f"{name}: {median(values):,.2f}" for name, values in FIGURES.items()), sep="\n", flush=True)
    FIGURES.clear()
