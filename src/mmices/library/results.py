"""`mmices.load_results`: a target's predictions for a notebook."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from mmices.config.loading import load_config
from mmices.workflow.predictions import predictions_of

_File = str | os.PathLike[str]


def load_results(target: _File, configfile: _File | Sequence[_File] | None = None) -> pd.DataFrame:
    """A row for each cell and query, as `mmices predictions` prints them. Run it in the working folder."""
    files = [configfile] if isinstance(configfile, str | os.PathLike) else configfile or ()
    return pd.DataFrame(predictions_of(os.fspath(target), lambda: load_config(list(map(Path, files)))))
