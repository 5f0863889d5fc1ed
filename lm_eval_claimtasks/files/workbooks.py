"""A sheet of an Excel workbook, with its cells as text."""

import io
import re
from collections.abc import Collection
from datetime import datetime, time
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.files.disk import read_bytes
from lm_eval_claimtasks.files.sheets import Sheet, SheetOptions, sheets_with_header


def read_workbook(path: Path, required: Collection[str], options: SheetOptions) -> Sheet:
    """The one sheet that has the required columns."""
    worksheets = _worksheets(path, formulas=True)
    if options.sheet_name:
        if options.sheet_name not in worksheets:
            raise ClaimTasksError(
                f"{path} has no sheet {options.sheet_name}. It has {', '.join(worksheets)}."
            )
        worksheets = {options.sheet_name: worksheets[options.sheet_name]}
    lines = {name: _lines(worksheet) for name, worksheet in worksheets.items()}
    unskipped = {name: rows[options.skiprows :] for name, rows in lines.items()}
    name, *others = sheets_with_header(path, unskipped, required, options)
    if others:
        raise ClaimTasksError(
            f"{path} has several sheets of claims: {', '.join([name, *others])}. "
            "Keep one, or name it as sheet_name in a YAML's dataset_kwargs."
        )
    _fill_in_formulas(path, worksheets[name], lines[name])
    _fill_in_merged_cells(worksheets[name], lines[name])
    return Sheet.of(path, "", unskipped[name], required, options)


def _worksheets(path: Path, formulas: bool) -> dict[str, Any]:
    import openpyxl

    content = io.BytesIO(read_bytes(path))
    try:
        workbook = openpyxl.load_workbook(content, data_only=not formulas)
    except Exception as error:  # The zip, XML and workbook errors share no base class.
        raise ClaimTasksError(f"{path}: not an .xlsx workbook, or damaged ({error})") from None
    return {worksheet.title: worksheet for worksheet in workbook.worksheets}


def _lines(worksheet: Any) -> list[list[str]]:
    return [[_shown(cell) for cell in row] for row in worksheet.iter_rows()]


def _fill_in_formulas(path: Path, worksheet: Any, lines: list[list[str]]) -> None:
    """Replace each formula by the result that the spreadsheet program saved with it."""
    formulas = [cell for row in worksheet.iter_rows() for cell in row if cell.data_type == "f"]
    if not formulas:
        return
    saved = _worksheets(path, formulas=False)[worksheet.title]
    faults = []
    for formula in formulas:
        result = saved[formula.coordinate]
        # An empty text is a result too, and has the type of a text.
        if result.data_type == "e" or (result.value is None and result.data_type == "n"):
            faults.append(f"{formula.coordinate}: {result.value or 'no saved result'}")
        lines[formula.row - 1][formula.column - 1] = _shown(result)
    refuse(
        faults,
        f"{path} has formulas without a result",
        "Fix them or store them as text, and save the file in a spreadsheet program.",
    )


def _fill_in_merged_cells(worksheet: Any, lines: list[list[str]]) -> None:
    """A cell that is merged over several rows, such as their evidence, belongs to each of them."""
    for merged in worksheet.merged_cells.ranges:
        first, *others = lines[merged.min_row - 1 : merged.max_row]
        for line in others:
            line[merged.min_col - 1] = first[merged.min_col - 1]


def _shown(cell: Any) -> str:
    """The cell as text, with the leading zeros or the percent sign that its format gives it."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if cell.number_format.endswith("0%"):
        return f"{value * 100:.15g}%"
    text = str(int(value)) if value == int(value) else f"{value:.15g}"
    if re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text
