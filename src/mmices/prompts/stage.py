"""The prompts stage: a selection under a setting."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from mmices.datasets.examples import Examples
from mmices.files import reading
from mmices.options.methods import SettingOptions
from mmices.prompts.custom import change_by
from mmices.prompts.files import CHANGE, difference, unchanged, write_prompt_file
from mmices.prompts.replacements import Replacements
from mmices.prompts.settings import SETTINGS, Change, Setting
from mmices.selection.pool import Indices


def write_prompts(
    examples: Path, chosen: Path, setting: str, own: SettingOptions | None, seed: int | None, prompts: Path
) -> None:
    """`own` is the setting's entry in the config, unless it is built in."""
    data = Examples(examples)
    with reading(chosen):
        demonstrations = np.load(chosen)
    queries = data.support_size + np.arange(data.query_count)[:, None]
    record = Setting(setting, change_by(own.function, seed if own.seeded else None)) if own else SETTINGS[setting]
    replacements = Replacements(data, seed if record.seeded else None)
    changes = {}
    if record.demonstration:
        changes["changes"] = _changes(data, demonstrations, record.demonstration, replacements)
    if record.query:
        changes["query"] = _changes(data, queries, record.query, replacements)
    write_prompt_file(prompts, demonstrations, changes)


def _changes(data: Examples, rows: Indices, change: Change, replacements: Replacements) -> pa.ListArray:
    """For rows [queries, places] of the examples table, a list per query. Each distinct example is changed once."""
    distinct, inverse = np.unique(rows.ravel(), return_inverse=True)
    differences = [
        difference(example, change(example, replacements))
        for part in np.array_split(distinct, len(distinct) // 10_000 + 1)
        for example in unchanged(data, part)
    ]
    offsets = np.arange(0, rows.size + 1, rows.shape[1], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, pa.array(differences, CHANGE).take(inverse))
