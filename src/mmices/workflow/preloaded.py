"""The libraries that `warm_jobs` imports once for all jobs. None of our own code, which may be edited meanwhile."""

import gc
import sys
from contextlib import suppress
from importlib import import_module

_LIBRARIES = (
    "snakemake.cli",
    "pyarrow.compute",
    "pyarrow.parquet",
    "open_clip",
    "sentence_transformers",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.processing_auto",
)

sys.path[:] = filter(None, sys.path)  # a file in the working folder must not pass for a library
gc.disable()  # collections would take a quarter of the time
for _name in _LIBRARIES:
    with suppress(Exception):  # the job that needs it reports it
        import_module(_name)
gc.freeze()
gc.enable()
