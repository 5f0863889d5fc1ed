"""`claimtasks compare`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from lm_eval_claimtasks.cli.arguments import (
    AsJson,
    Data,
    IncludePath,
    Metadata,
    OneRun,
    options_from,
    split_names,
)
from lm_eval_claimtasks.cli.printing import print_json

_EITHER = "Once for both runs, or once for each."


def compare(
    first: OneRun,
    second: OneRun,
    task: Annotated[list[str] | None, Option(help=_EITHER)] = None,
    filters: Annotated[list[str] | None, Option("--filter", help=_EITHER)] = None,
    as_json: AsJson = False,
    data: Data = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Paired differences, second minus first, with 95% intervals and p-values."""
    from lm_eval_claimtasks.analysis import compare
    from lm_eval_claimtasks.analysis.reading.sources import Selection
    from lm_eval_claimtasks.analysis.rendering.comparison import comparison_table

    selection = Selection(options_from(data, metadata), split_names(task), None, include_path)
    found = compare.compare(first, second, selection, filters or ())
    if as_json:
        gaps = {c.title: {m: asdict(gap) for m, gap in c.differences.items()} for c in found}
        said = {c.title: [*c.shared_marks, c.signature_note, *c.remarks] for c in found}
        print_json(gaps, [f"{title}: {text}" for title in said for text in said[title] if text])
    else:
        for comparison in found:
            comparison_table(comparison).show()
