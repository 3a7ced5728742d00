"""python -m benchmarks [SECTION ...]"""

import argparse
import os
import tempfile
from contextlib import chdir
from importlib import import_module
from pathlib import Path

SECTIONS = (
    "flamingo",
    "idefics",
    "smolvlm",
    "many_shots",
    "selection",
    "features",
    "scoring",
    "waits",
    "scaling",
    "full_size",
    "of3b",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"by default all of: {', '.join(SECTIONS)}")
parser.add_argument("--data", type=Path, help="a folder with coco/ and vqav2/ in their official layouts; else `scenes`")
parser.add_argument("--dtype", default="auto")
parser.add_argument("--cut", type=int, help="divides every part's depth; by default 8 on a CPU and 1 on a GPU")
parser.add_argument("--queries", type=int, default=120)
options = parser.parse_args()
if unknown := set(options.sections) - set(SECTIONS):
    parser.error(f"no section is named {', '.join(unknown)}")
options.data = options.data and options.data.absolute()
root = Path(__file__).absolute().parents[1]
os.environ.setdefault("MMICES_ENVS", str(root / "results/cache/envs"))
os.environ |= {
    "TQDM_DISABLE": "1",
    "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(root)])),
}

for section in options.sections or SECTIONS:
    module = import_module(f"benchmarks.{section}")
    print(f"\n## {section}", flush=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        module.run(options)
