"""Rows of a CSV file that two stray quotes have merged into one valid row."""

from collections.abc import Collection, Iterator

from lm_eval_claimtasks.files.sheets import QuotingError
from lm_eval_claimtasks.files.tabular import NamedRows
from lm_eval_claimtasks.tasks.label_spellings import spelling


def refuse_merged_rows(rows: NamedRows, label_column: str, known: Collection[str]) -> None:
    """Such a row has a cell of several lines, with a label where the swallowed row had it."""
    if not rows.delimiter:
        return
    labels = {*known, *(spelling(row.get(label_column, "")) for row in rows.cells.values())} - {""}
    for place, row in rows.cells.items():
        if label_column not in row:
            continue
        label_index = list(row).index(label_column)
        for hidden in _hidden_cells(list(row.values()), label_index, rows.delimiter):
            if spelling(hidden) in labels:
                raise QuotingError(
                    f"{rows.source}, {place}: a stray quote seems to have merged rows, since a "
                    f"quoted cell of several lines holds another row's label, {hidden.strip()!r}."
                )


def _hidden_cells(cells: list[str], column: int, delimiter: str) -> Iterator[str]:
    """What the column would hold if a cell's line breaks were the ends of rows."""
    for index, cell in enumerate(cells):
        if "\n" not in cell:
            continue
        lines = cell.split("\n")
        end_of_first, start_of_last = lines[0].split(delimiter), lines[-1].split(delimiter)
        # Text may contain the delimiter, so cells are counted from the line break.
        if len(end_of_first) < len(cells) - index or len(start_of_last) < index + 1:
            continue
        if column >= index:
            yield end_of_first[column - len(cells)]
        else:
            yield start_of_last[column]
