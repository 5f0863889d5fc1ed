"""Put the summaries, the claims and their images into one file."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from lm_eval_claimtasks.analysis.pairing import obstacle_to_pairing
from lm_eval_claimtasks.analysis.reading.runs import Run, remarks_on
from lm_eval_claimtasks.analysis.rendering import wording
from lm_eval_claimtasks.analysis.report.changes import Box, changes
from lm_eval_claimtasks.analysis.report.listing import Listing
from lm_eval_claimtasks.analysis.report.summary import Summary
from lm_eval_claimtasks.analysis.report.thumbnails import Thumbnail, thumbnails, unchanged
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.files.disk import require_writable, write_atomically
from lm_eval_claimtasks.scoring.probabilities import PROBABILITY_METRICS

SECTION_BYTES = 48_000_000
_LONGEST_KEY = 120


def write_report(runs: Sequence[Run], options: Options, path: Path) -> list[str]:
    """Returns the page's remarks, for the command to print too."""
    require_writable(path)
    remarks = [
        f"{run.name} has no prediction for {len(run.left_out):,} claims, and is scored here "
        "without them. On a leaderboard they count as wrong."
        for run in runs
        if run.left_out
    ]
    runs = [run.answered() for run in runs]
    remarks += remarks_on(runs, {metric for run in runs for metric in run.metrics})
    summaries = _summaries(runs, options)
    sections: list[str] = []
    pictures: dict[str, Thumbnail] = {}
    regions: dict[str, list[Box] | None] = {}
    for key, summary in summaries.items():
        listing = Listing(summary)
        sections.append(_as_script({"key": key, **listing.as_json()}))
        found = unchanged(listing.files)
        new = (picture for digest, picture in found.items() if digest not in pictures)
        pictures |= thumbnails(new, SECTION_BYTES - len(sections[-1].encode()))
        regions |= changes(found, listing.twins)
        if absent := len(listing.files.keys() - pictures.keys()):
            remarks.append(
                f"Images that are not shown in {', '.join(summary.tasks)}, as they are gone or "
                f"have changed since the run: {absent:,} of {len(listing.files):,}. If the data "
                "folder has moved, give --data."
            )
    environment = Environment(
        loader=PackageLoader(str(__package__), "assets"), autoescape=True, undefined=StrictUndefined
    )
    environment.globals.update(wording=wording, probability_metrics=PROBABILITY_METRICS)
    page = environment.get_template("page.html").render(
        summaries=summaries,
        remarks=remarks,
        sections=sections,
        pictures=_as_script(pictures),
        changes=_as_script(regions),
    )
    write_atomically(path, page.encode(errors="replace"))
    of_sections = (remark for summary in summaries.values() for remark in summary.remarks)
    return [*remarks, *dict.fromkeys(of_sections)]


def _summaries(runs: Sequence[Run], options: Options) -> dict[str, Summary]:
    """One for each section, by the name that it has in addresses and as a CSV file."""
    summaries: dict[str, Summary] = {}
    for number, members in enumerate(_sections(runs), 1):
        summary = Summary(members, options)
        key = re.sub(r"[^\w-]", "_", "-".join(summary.tasks), flags=re.ASCII)[:_LONGEST_KEY]
        summaries[f"{key}-{number}" if key in summaries else key] = summary
    return summaries


def _sections(runs: Sequence[Run]) -> list[list[Run]]:
    """Each run joins the first section whose first run it can be compared with."""
    sections: list[list[Run]] = []
    for run in runs:
        for section in sections:
            if obstacle_to_pairing(section[0], run) is None:
                section.append(run)
                break
        else:
            sections.append([run])
    return sections


def _as_script(value: object) -> str:
    """JSON that no text inside it can turn into markup."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.replace("<", "\\u003c").encode(errors="replace").decode()
