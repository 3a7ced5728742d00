"""The drawing stage: each layout's function, imported only when it is used."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from mmices.files import write_record


@dataclass(frozen=True)
class Drawing:
    layout: str
    arguments: dict[str, Any]  # of the layout's function
    files: list[Path]  # that it reads
    fingerprint: str


_LAYOUTS = {
    "scores": "score_files:write_score_table",
    "models": "descriptive_tables:write_models",
    "datasets": "descriptive_tables:write_datasets",
    "settings": "descriptive_tables:write_settings",
    "choices": "descriptive_tables:write_choices",
    "curves": "curves:write_curves",
    "probe": "figures:write_probe",
    "choice-pictures": "figures:write_choice_pictures",
    "report": "report:write_report",
}


def draw(drawing: Drawing, sources: Path) -> None:
    """`sources` records what was drawn from, since the name of a table or figure does not."""
    resolve_name(f"mmices.reporting.{_LAYOUTS[drawing.layout]}")(**drawing.arguments)
    write_record(sources, {"fingerprint": drawing.fingerprint, "files": drawing.files})
