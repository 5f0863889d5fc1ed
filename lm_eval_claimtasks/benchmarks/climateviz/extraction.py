"""`claimtasks tables`: fill `tables.csv` from the charts."""

from collections.abc import Iterator
from dataclasses import dataclass

from filelock import FileLock

from lm_eval_claimtasks.benchmarks.climateviz.chart_reading import extract_tables
from lm_eval_claimtasks.benchmarks.climateviz.library import Library
from lm_eval_claimtasks.benchmarks.climateviz.rows import Chart
from lm_eval_claimtasks.benchmarks.climateviz.tables import decode_table, open_tables, read_tables
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.disk import require_writable
from lm_eval_claimtasks.files.images import check_pictures


@dataclass(frozen=True)
class Extracted:
    chart: Chart
    empty: bool
    cut_off: bool


def pending_tables(library: Library) -> list[Chart]:
    charts = [chart for chart in library.evaluated_charts() if chart in library.images]
    if not charts:
        raise ClaimTasksError(
            f"No charts in {library.charts_folder}. Name them by classification_id or by caption."
        )
    return [chart for chart in charts if chart not in library.tables]


def add_tables(
    library: Library, charts: list[Chart], model: str, batch_size: int | None, max_tokens: int
) -> Iterator[Extracted]:
    """Each table is saved as it comes, so that a killed run resumes."""
    require_writable(library.tables_file)
    pictures = check_pictures(library.images[chart] for chart in charts)
    in_order = [pictures[library.images[chart]] for chart in charts]
    for index, text, cut_off in extract_tables(in_order, model, batch_size, max_tokens):
        chart, table = charts[index], decode_table(text)
        if table:
            _save(library, chart, table, model)
        yield Extracted(chart, not table, cut_off)


def _save(library: Library, chart: Chart, table: str, model: str) -> None:
    # Read again each time: the user, or a second process, may have added tables meanwhile.
    with FileLock(library.tables_file.with_name(".tables.lock")):
        sheet = open_tables(library.tables_file)
        if chart not in read_tables(sheet, library.names):
            row = {"classification_id": chart.id, "annotated_title": chart.caption}
            sheet.append(row | {"table": table, "made_by": model})
