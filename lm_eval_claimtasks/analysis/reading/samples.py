"""The lines of a samples file. Each reply is parsed again, so that one parser reads all runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.analysis.reading.runs import Sample
from lm_eval_claimtasks.analysis.rendering.wording import number
from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.files.disk import parse_json, read_text
from lm_eval_claimtasks.scoring.metrics import Tally, overlap_keys
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.tasks.loading import claim_from_doc
from lm_eval_claimtasks.tasks.spec import TaskSpec

MAX_SAMPLES_BYTES = 4 * 2**30
NO_FILTER = "none"
_SAME_SCORE = 1e-9


@dataclass(frozen=True)
class SamplesFile:
    """The lines of one filter."""

    samples: Sequence[Sample]
    logged_predictions: Mapping[str, str | None]
    """By claim id, as the run itself read them."""
    filter: str
    filters: Sequence[str]

    @classmethod
    def read(cls, path: Path, spec: TaskSpec, wanted: str | None) -> "SamplesFile":
        """Of several filters, `wanted` or else the first."""
        answers = spec.setting.answers
        keys = [key for metric in spec.metrics for key in overlap_keys(metric)]
        by_filter: dict[str, list[Sample]] = {}
        predictions: dict[str, dict[str, str | None]] = {}
        for place, logged in json_lines(read_text(path, MAX_SAMPLES_BYTES), path):
            try:
                name, sample = str(logged.get("filter", NO_FILTER)), _sample(logged, answers, keys)
                by_filter.setdefault(name, []).append(sample)
                before = logged.get("prediction", sample.record.prediction)
                predictions.setdefault(name, {})[sample.record.claim.id] = before and str(before)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise ClaimTasksError(
                    f"{path}, {place}: not a sample of one of the pack's tasks ({error!r})."
                ) from None
        filters = list(by_filter) or [NO_FILTER]
        used = wanted if wanted and filters[1:] else filters[0]
        if used not in filters:
            raise ClaimTasksError(f"{path} has no filter {used}, only {', '.join(filters)}.")
        return cls(by_filter.get(used, []), predictions.get(used, {}), used, filters)

    @property
    def choices(self) -> list[str]:
        return [] if self.filters == [NO_FILTER] else [f"filter {self.filter}"]

    @property
    def remarks(self) -> list[str]:
        if not (others := [name for name in self.filters if name != self.filter]):
            return []
        return [f"This is the filter {self.filter}. --filter can choose {', '.join(others)}."]


def json_lines(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    # Not `splitlines`: replies hold Unicode line separators, which JSON leaves as they are.
    for count, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield f"line {count}", parse_json(line, f"{path}, line {count}")


def label_scores(spec: TaskSpec, tally: Tally) -> dict[str, float]:
    """The scores that depend on how labels are read, the primary one first."""
    metrics = dict.fromkeys([spec.primary_metric, *spec.metrics])
    return {m: tally.statistic(m).value for m in metrics if not overlap_keys(m)}


def changed_scores(before: Mapping[str, object], now: Mapping[str, float]) -> list[str]:
    """A remark, if today's parser gives other scores than the run's own."""
    changes = [
        f"{metric} was {number(old)} and is now {number(new)}"
        for metric, new in now.items()
        if isinstance(old := before.get(metric), int | float) and abs(old - new) > _SAME_SCORE
    ]
    listed = first_few(changes, 4, "; ")
    return [f"Parsing its replies again changed its score: {listed}."] if changes else []


def _sample(logged: Mapping[str, Any], answers: Answers, keys: Sequence[str]) -> Sample:
    logged = logged if "finish_reason" in logged else _from_format_1(logged)
    claim = claim_from_doc(logged["doc"], map(Path, logged.get("image_files", ())))
    filtered = [str(text) for text in logged.get("filtered", ())]
    draws = logged.get("draws") or [
        {**logged, "text": _first(logged["resps" if filtered else "filtered_resps"][0])}
    ]
    record = Record.from_replies(claim, [*map(Reply.from_json, draws)], answers, filtered)
    if overlap := {key: float(logged[key]) for key in keys if key in logged}:
        record = replace(record, overlap=overlap)
    prompt = logged.get("arguments", {}).get("gen_args_0", {}).get("arg_0", "")
    return Sample(record, logged["doc"]["images"], _first(prompt))


def _from_format_1(logged: Mapping[str, Any]) -> Mapping[str, Any]:
    """It kept only the text of each draw, and scored the one text that its filter left."""
    scored = str(logged["filtered_resps"][0])
    draws = [{"text": str(text)} for text in logged.get("resps", [[scored]])[0]]
    return {**logged, "draws": draws, "filtered": [scored]}


def _first(logged: Any) -> str:
    return str(logged[0] if isinstance(logged, list) else logged)
