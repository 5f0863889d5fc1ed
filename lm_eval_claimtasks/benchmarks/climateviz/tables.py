"""`tables.csv`: the table of each chart."""

import re
from collections.abc import Mapping
from pathlib import Path

from lm_eval_claimtasks.benchmarks.climateviz.naming import ChartNames
from lm_eval_claimtasks.benchmarks.climateviz.rows import Chart, chart_id, slug
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.files.sheets import Sheet, from_text

_BYTE_TOKENS = re.compile(r"(?:<0x[0-9A-Fa-f]{2}>)+")


def decode_table(text: str) -> str:
    """DePlot writes line breaks, and all that is not ASCII, as tokens such as `<0x0A>`."""
    decoded = _BYTE_TOKENS.sub(
        lambda run: bytes.fromhex(re.sub("<0x|>", "", run[0])).decode(errors="replace"), text
    )
    return "\n".join(line.strip() for line in decoded.strip().split("\n"))


def open_tables(path: Path) -> Sheet:
    if not path.exists():
        return Sheet(path, ",", [["classification_id", "annotated_title", "table"]], 0)
    sheet = Sheet.read(path, ["table"])
    if {"classification_id", "annotated_title"}.isdisjoint(sheet.columns):
        raise ClaimTasksError(f"{path} needs a classification_id or an annotated_title column.")
    return sheet


def read_tables(sheet: Sheet, names: ChartNames) -> dict[Chart, str]:
    tables: dict[Chart, tuple[int, str]] = {}
    faults = []
    for number, cells in sheet.rows():
        try:
            chart = _chart_of(cells, names)
        except ValueError as error:
            faults.append(f"row {number}: {error}")
            continue
        if chart and (table := decode_table(from_text(cells["table"]))):
            first_number, first = tables.setdefault(chart, (number, table))
            if first != table:
                faults.append(f"rows {first_number} and {number}: two tables for chart {chart.id}")
    refuse(
        faults, f"{sheet.path} has faulty rows", "Correct them, and keep one table for each chart."
    )
    return {chart: table for chart, (_, table) in tables.items()}


def _chart_of(cells: Mapping[str, str], names: ChartNames) -> Chart | None:
    number = slug(chart_id(cells.get("classification_id", "")))
    caption = slug(cells.get("annotated_title", ""))
    if not number:
        return names.chart_named(caption)
    by_id, by_caption = set(names.candidates(number)), set(names.candidates(caption))
    if both := by_id & by_caption:
        return both.pop()
    if by_id and by_caption:
        raise ValueError("the classification_id and the annotated_title are of different charts")
    return names.chart_named(number)
