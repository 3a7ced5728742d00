"""The report: one HTML page that needs no server and no network."""

import base64
import io
from importlib.resources import files

import jinja2

from mmices.files import write_text
from mmices.reporting.browser import browser_data
from mmices.reporting.entries import Result
from mmices.reporting.figures import curves
from mmices.reporting.score_tables import ScoreTable
from mmices.reporting.target_results import TargetResults
from mmices.results import REPORT, table_files


def _curves(results: list[Result]) -> dict[str, object]:
    if not results:
        return {}
    picture = io.BytesIO()
    figure = curves(results, intervals=True)
    figure.savefig(picture, format="svg", bbox_inches="tight", metadata={"Date": None})
    return {"curves": base64.b64encode(picture.getvalue()).decode(), "width": round(130 * figure.get_figwidth())}


def _section(target: TargetResults) -> dict[str, object]:
    table = ScoreTable(target)
    comparison = table.beside_paper()
    return {
        "name": target.name,
        "title": target.title,
        **_curves([result for result in table.results if result.metric]),
        "scores": table.sheet(),
        "more": list(
            filter(None, [*table.further(), table.differences(), table.copying(), comparison and comparison[0]])
        ),
    }


def _outdated(name: str) -> dict[str, str]:
    table = table_files(name)[1]
    return {"name": name, "table": table.read_text(encoding="utf-8") if table.exists() else ""}


def write_report(targets: list[TargetResults], outdated: list[str]) -> None:
    """`outdated` names the targets that were run once, and whose results do not follow from today's inputs."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.from_string(files("mmices.reporting").joinpath("report.html").read_text(encoding="utf-8"))
    sections = list(map(_section, targets))
    page = template.render(sections=sections, outdated=list(map(_outdated, outdated)), browser=browser_data(targets))
    write_text(REPORT, page)
