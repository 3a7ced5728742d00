"""The report: one HTML page that needs no server and no network."""

import base64
import io
from importlib.resources import files
from typing import Any

import jinja2

from mmices.files import write_text
from mmices.reporting.beside_paper import beside_paper
from mmices.reporting.browser import browser_data
from mmices.reporting.curves import scores_figure
from mmices.reporting.entries import Result
from mmices.reporting.fonts import cover_characters
from mmices.reporting.names import written
from mmices.reporting.score_tables import ScoreTable, written_difference
from mmices.reporting.target_results import TargetResults
from mmices.results import REPORT, table_files


def _figure(results: list[Result]) -> dict[str, object]:
    if not results:
        return {}
    picture = io.BytesIO()
    figure = scores_figure(results, intervals=True)
    cover_characters(figure)
    figure.savefig(picture, format="svg", bbox_inches="tight", metadata={"Date": None})
    return {"figure": base64.b64encode(picture.getvalue()).decode(), "width": round(130 * figure.get_figwidth())}


def _comparisons(table: ScoreTable) -> list[list[object]]:
    """Each pair both ways round: the two names, the dataset, the shots, the difference, and the verdict."""
    rows: list[list[object]] = []
    for pair in table.comparisons.pairs:
        for first, second in (pair, pair[::-1]):
            found = table.comparisons.of(first, second)
            verdict = "too few images"
            if found.adjusted is not None:
                verdict = f"{'differs' if found.is_significant else 'not significant'} (p = {found.adjusted:.2g})"
            names = [f"{written(one.label.model)}, {table.names[one]}" for one in (first, second)]
            label = first.label
            rows.append(
                [*names, written(label.view.dataset), label.shots, written_difference(found.difference), verdict]
            )
    return rows


def _section(target: TargetResults) -> dict[str, Any]:
    table = ScoreTable(target)
    with_paper = beside_paper(table)
    sheets = [*table.further(), table.differences(), table.copying(), with_paper and with_paper[0]]
    return {
        "name": target.name,
        "title": table.title,
        **_figure([result for result in table.results if result.metric]),
        "scores": table.sheet(),
        "more": [(sheet.title.removeprefix(f"{table.title}: "), sheet) for sheet in sheets if sheet],
        "comparisons": _comparisons(table),
    }


def _outdated(name: str) -> dict[str, str]:
    table = table_files(name)[1]
    return {"name": name, "table": table.read_text(encoding="utf-8") if table.exists() else ""}


def _bundled(name: str) -> str:
    return files("mmices.reporting").joinpath(name).read_text(encoding="utf-8")


def write_report(targets: list[TargetResults], outdated: list[str], terms: dict[str, dict[str, str]]) -> None:
    """`outdated` names the targets that were run once, and whose results do not follow from today's inputs."""
    loader = jinja2.FunctionLoader(_bundled)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "sort_keys": False}
    sections = list(map(_section, targets))
    comparisons = {section["name"]: section["comparisons"] for section in sections if section["comparisons"]}
    page = environment.get_template("report.html").render(
        sections=sections,
        outdated=list(map(_outdated, outdated)),
        terms=terms,
        written=written,
        data=browser_data(targets) | {"comparisons": comparisons},
    )
    write_text(REPORT, page)
