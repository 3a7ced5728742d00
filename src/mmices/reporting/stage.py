"""The drawing stage: each layout's function, imported only when it is used."""

import json
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pydantic import validate_call

from mmices.files import stamp, write_text

_LAYOUTS = {
    "scores": "score_tables:write_score_table",
    "models": "descriptive_tables:write_models",
    "datasets": "descriptive_tables:write_datasets",
    "settings": "descriptive_tables:write_settings",
    "choices": "descriptive_tables:write_choices",
    "curves": "figures:write_curves",
    "probe": "figures:write_probe",
    "choice-pictures": "figures:write_choice_pictures",
    "report": "report:write_report",
}


def draw(layout: str, arguments: dict[str, Any], files: list[Path], content: str, proof: Path) -> None:
    """`proof` records what the files were drawn from, since their names do not."""
    validate_call(resolve_name(f"mmices.reporting.{_LAYOUTS[layout]}"))(**arguments)
    write_text(proof, json.dumps([content, *map(stamp, files)]))
