"""Put the summaries, the claims and their images into one file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lm_eval_claimtasks.analysis.display import comparison_table, number, span
from lm_eval_claimtasks.analysis.report.summary import NO_ANSWER, Summary
from lm_eval_claimtasks.analysis.report.thumbnails import thumbnails
from lm_eval_claimtasks.analysis.runs import Run
from lm_eval_claimtasks.files.disk import require_writable, write_atomically
from lm_eval_claimtasks.options import Options

PAGE_BYTES = 47_000_000
_REPLY_BYTES = 16_000_000
_LEAST_IMAGE_BYTES = 8_000_000
_SHORTEST_REPLY = 160


def write_report(runs: Sequence[Run], options: Options, path: Path) -> list[str]:
    """Returns what the page could not show."""
    require_writable(path)
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.claims_key, []).append(run)
    summaries = [Summary(members, options) for members in groups.values()]
    reply_limit = _reply_limit(
        [len(r.reply.encode(errors="replace")) for run in runs for r in run.records]
    )
    files: dict[str, Path] = {}
    claims = _as_script([_browser_data(summary, reply_limit, files) for summary in summaries])
    images = thumbnails(files, max(_LEAST_IMAGE_BYTES, PAGE_BYTES - len(claims.encode())))
    remarks = []
    if absent := len(files) - len(images):
        remarks.append(
            f"{absent:,} images are not shown, as they are gone or have changed since the run. "
            "If the data folder has moved, give --data."
        )
    environment = Environment(
        loader=PackageLoader(str(__package__), "assets"), autoescape=True, undefined=StrictUndefined
    )
    environment.globals.update(number=number, span=span, comparison_table=comparison_table)
    page = environment.get_template("page.html").render(
        summaries=summaries,
        remarks=remarks,
        claims=claims,
        images=_as_script({digest[:16]: url for digest, url in images.items()}),
        no_answer=NO_ANSWER,
    )
    write_atomically(path, page.encode(errors="replace"))
    return [*remarks, *(remark for summary in summaries for remark in summary.remarks)]


def _browser_data(summary: Summary, reply_limit: int, files: dict[str, Path]) -> dict[str, Any]:
    """Also adds each image that the claims show to `files`."""
    by_id = [{s.record.claim.id: s for s in run.samples} for run in summary.runs]
    shared: dict[str, int] = {}  # Captions and facets repeat, so each is written once.
    claims = []
    for claim in summary.claims:
        samples = [each[claim.id] for each in by_id]
        pictured = max(samples, key=lambda sample: len(sample.image_keys))
        digests = [key.partition("@")[0] for key in pictured.image_keys]
        for digest, name in zip(digests, pictured.record.claim.images, strict=False):
            files.setdefault(digest, summary.options.data_folder / name)
        table = "" if digests else pictured.record.claim.table
        facets = json.dumps(summary.facets[claim.id])
        claims.append(
            {
                "id": claim.id,
                "text": claim.text,
                "label": claim.label,
                "pair": claim.pair,
                "shared": [
                    shared.setdefault(t, len(shared)) for t in (claim.caption, table, facets)
                ],
                "images": [digest[:16] for digest in digests],
                "answers": [
                    [s.record.prediction, _shortened(s.record.reply, reply_limit)] for s in samples
                ],
            }
        )
    return {"runs": summary.names, "labels": summary.labels, "shared": [*shared], "claims": claims}


def _reply_limit(lengths: list[int]) -> int:
    limit = max(lengths)
    while limit > _SHORTEST_REPLY and sum(min(n, limit) for n in lengths) > _REPLY_BYTES:
        limit = limit * 4 // 5
    return limit


def _shortened(reply: str, limit: int) -> str:
    encoded = reply.encode(errors="replace")
    if len(encoded) <= limit:
        return reply
    start, end = (
        p.decode(errors="ignore") for p in (encoded[: limit // 2], encoded[-limit // 2 :])
    )
    return f"{start}\n[… shortened; the samples file has all of it …]\n{end}"


def _as_script(value: object) -> str:
    """JSON that no text inside it can turn into markup."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.replace("<", "\\u003c").encode(errors="replace").decode()
