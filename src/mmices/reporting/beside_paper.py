"""Our scores beside those that the paper prints."""

from mmices.reporting.entries import Result
from mmices.reporting.score_tables import ScoreTable, pivot
from mmices.reporting.sheets import Box, Sheet
from mmices.targets.published import KEY_COLUMNS, is_full_size, key_of, printed

_MISPRINT = "397.84"


def _printed(result: Result, table_name: str) -> dict[str, str] | None:
    """From the paper's table of that name, or else its fullest. None unless model, data and protocol are its own."""
    tables = printed().get(key_of(result.label))
    if not (tables and result.entry.follows_paper and all(map(is_full_size, result.facts))):
        return None
    fullest = max(tables.values(), key=lambda row: (bool(row["std"]), int(row["table"])))
    return tables.get(table_name, fullest)


def beside_paper(table: ScoreTable) -> tuple[Sheet, list[list[object]]] | None:
    """The sheet, and the rows of its CSV."""
    theirs = {result: row for result in table.results if (row := _printed(result, table.target.name))}
    if not theirs:
        return None

    def box(result: Result) -> Box:
        paper = float(theirs[result]["mean"])
        return Box(f"{result.mean:.2f} / {paper:.2f} ({result.mean - paper:+.2f})")

    notes = ["Ours / as printed by Chen et al. (the difference)."]
    notes += [f"{_MISPRINT} is a misprint in the paper." for row in theirs.values() if row["mean"] == _MISPRINT]
    data: list[list[object]] = [[*KEY_COLUMNS, "mean", "std", "paper_table", "paper_mean", "paper_std", "difference"]]
    for result, row in theirs.items():
        difference = result.mean - float(row["mean"])
        in_paper = row["table"], row["mean"], row["std"]
        data.append([*key_of(result.label), result.mean, result.deviation, *in_paper, difference])
    return pivot(f"{table.title}: ours and the paper's", list(theirs), box, notes), data
