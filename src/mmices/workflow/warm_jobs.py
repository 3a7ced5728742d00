"""Starting jobs as forks of one process that has imported torch and transformers, which takes each of them seconds.

A job that uses a GPU starts afresh, since CUDA may not survive a fork.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
import threading
from collections.abc import Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from mmices.backends.backend import backend_for
from mmices.config.schema import Config
from mmices.devices import LOCAL_GPUS

_LOADING_A_MODEL = ("check_model", "write_batch", "sample_prompts", "sample_for_probe")
# Starting a fork polls all the others. Of two threads that read one exit status, the second would get 255.
_POLLING = threading.Lock()


def start(config: Config, jobs: Sequence[Any]) -> None:
    """`jobs` are all that Snakemake will run."""
    is_command = "snakemake" in Path(sys.argv[0]).parts[-2:]  # a fork runs the main module again
    if sys.platform != "linux" or not is_command or sum(_imports_torch(config, job) for job in jobs) < 2:
        return
    from multiprocessing import forkserver

    from snakemake.script import PythonScript

    forkserver.set_forkserver_preload(["mmices.workflow.preloaded"])
    try:
        forkserver.ensure_running()
    except OSError:  # the temporary folder's name is too long for a socket
        return
    afresh = PythonScript.execute_script

    def execute(script: Any, file: str, edit: bool = False) -> None:
        has_gpu = script.resources.get("gpu") and os.environ[LOCAL_GPUS]
        if has_gpu or script.conda_env or script.container_img:
            afresh(script, file, edit)
            return
        process = multiprocessing.get_context("forkserver").Process(target=_run, args=(file, script.threads))
        with _POLLING:
            process.start()
        wait([process.sentinel])
        with _POLLING:
            process.join()
        if process.exitcode:
            raise subprocess.CalledProcessError(process.exitcode, file)

    PythonScript.execute_script = execute


def _imports_torch(config: Config, job: Any) -> bool:
    if job.name in _LOADING_A_MODEL:
        return backend_for(config.models[job.wildcards.model]).on_gpu
    return bool(job.resources.get("gpu"))


def _run(script: str, threads: int) -> None:
    """Snakemake gives the threads in variables that the libraries have read already."""
    import torch
    from threadpoolctl import threadpool_limits

    os.environ["OMP_NUM_THREADS"] = str(threads)
    threadpool_limits(threads)
    torch.set_num_threads(threads)
    runpy.run_path(script, run_name="__main__")
