"""What users wait for."""

import sys
from argparse import Namespace
from pathlib import Path

from benchmarks.material import run_bench, write_config
from benchmarks.measuring import mmices, process, seconds
from mmices.cells import Cell, View
from mmices.config.schema import Tracking
from mmices.reporting.target_results import Entry, TargetResults
from mmices.results import read_result, write_result
from mmices.tracking.logging import log_results


def run(options: Namespace) -> None:
    def show(name: str, time: float) -> None:
        print(f"{name}: {time:.2f} s", flush=True)

    show("mmices --help (target 0.5 s)", min(mmices("--help")[0] for _ in range(3)))
    show("A dry run of the full-size `all` with no data (target 10 s)", mmices("run", "all", "--dry-run")[0])
    write_config(options, {}, methods=["random"], shots=[4])
    run_bench()
    show("A run with nothing to do (target 10 s)", run_bench()[0])
    for name, module in {
        "a light job": "metrics.stage",
        "an OpenFlamingo job": "backends.engines.fast",
        "a transformers job": "models.networks.decoder_only",
    }.items():
        show(f"Start-up of {name}", process(sys.executable, "-c", f"import mmices.{module}")[0])

    [scores] = Path("results/scores").iterdir()
    table, facts = read_result(scores)
    copies = [Path(f"{number}.parquet") for number in range(3000)]
    for copy in copies:
        write_result(copy, table, facts | {"name": copy.stem})
    target = TargetResults("bench", "", [Entry(Cell("", View(""), "", 0), copies)])
    show("Logging 3,000 runs", seconds(lambda: log_results(Tracking(experiment="bench"), [target], {}, Path("logged"))))
