"""Writing a table's files: CSV, Markdown, LaTeX, and what a terminal shows."""

import csv
import io
from collections.abc import Iterable, Sequence

from mmices.files import write_text
from mmices.reporting.latex import latex
from mmices.reporting.sheets import Sheet, markdown, plain
from mmices.results import plain_table_file, table_files


def comma_separated(rows: Iterable[Sequence[object]]) -> str:
    """Numbers get four decimals. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def value(one: object) -> object:
        if isinstance(one, float):
            return round(one, 4) + 0.0
        return f"'{one}" if isinstance(one, str) and one.startswith(("=", "+", "-", "@", "\t", "\r")) else one

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([value(one) for one in row] for row in rows)
    return text.getvalue()


def write_sheet(
    name: str, sheet: Sheet, data: Iterable[Sequence[object]] | None = None, further: Sequence[Sheet] = ()
) -> None:
    """`data` is the CSV's rows with their header, where they are not simply the sheet's."""
    rows = data or [sheet.header, *([one.text for one in row] for row in sheet.rows)]
    sheets = [sheet, *further]
    labels = [name, *(f"{name}-{number}" for number in range(2, len(sheets) + 1))]
    csv_file, markdown_file, latex_file = table_files(name)
    write_text(csv_file, comma_separated(rows))
    write_text(markdown_file, "\n".join(map(markdown, sheets)))
    write_text(latex_file, "\n".join(map(latex, sheets, labels)))
    write_text(plain_table_file(name), "\n".join(map(plain, sheets)))
