"""The report: one HTML page that needs no server and no network."""

import base64
import io
from importlib.resources import files

import jinja2

from mmices.files import write_text
from mmices.reporting.browser import browser_data
from mmices.reporting.entries import Sheaf
from mmices.reporting.figures import curves
from mmices.reporting.score_tables import ScoreTable
from mmices.results import REPORT


def _section(sheaf: Sheaf) -> dict[str, object]:
    table, picture = ScoreTable(sheaf), io.BytesIO()
    figure = curves(table.results, intervals=True)
    figure.savefig(picture, format="svg", bbox_inches="tight", metadata={"Date": None})
    comparison = table.beside_paper()
    return {
        "name": sheaf.name,
        "title": sheaf.title,
        "curves": base64.b64encode(picture.getvalue()).decode(),
        "width": round(130 * figure.get_figwidth()),
        "scores": table.sheet(),
        "more": [sheet for sheet in (table.differences(), table.copying(), comparison and comparison[0]) if sheet],
    }


def write_report(sheaves: list[Sheaf]) -> None:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.from_string(files("mmices.reporting").joinpath("report.html").read_text(encoding="utf-8"))
    write_text(REPORT, template.render(sections=list(map(_section, sheaves)), browser=browser_data(sheaves)))
