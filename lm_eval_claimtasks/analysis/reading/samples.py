"""The lines of a samples file. A run keeps the labels that it recorded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.analysis.reading.runs import Sample
from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.files.disk import parse_json, read_text
from lm_eval_claimtasks.harness.format_1.run_outputs import upgraded_sample
from lm_eval_claimtasks.scoring.metrics import overlap_keys
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.tasks.loading import claim_from_doc
from lm_eval_claimtasks.tasks.spec import TaskSpec

MAX_SAMPLES_BYTES = 4 * 2**30
NO_FILTER = "none"


@dataclass(frozen=True)
class SamplesFile:
    """The lines of one filter."""

    samples: Sequence[Sample]
    filter: str
    filters: Sequence[str]

    @classmethod
    def read(cls, path: Path, spec: TaskSpec, wanted: str | None) -> "SamplesFile":
        """Of several filters, `wanted` or else the first."""
        answers = spec.setting.answers
        keys = [key for metric in spec.metrics for key in overlap_keys(metric)]
        by_filter: dict[str, list[Sample]] = {}
        for place, logged in json_lines(read_text(path, MAX_SAMPLES_BYTES), path):
            try:
                name, sample = str(logged.get("filter", NO_FILTER)), _sample(logged, answers, keys)
                by_filter.setdefault(name, []).append(sample)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise ClaimTasksError(
                    f"{path}, {place}: not a sample of one of the pack's tasks ({error!r})."
                ) from None
        filters = list(by_filter) or [NO_FILTER]
        used = wanted if wanted and filters[1:] else filters[0]
        if used not in filters:
            raise ClaimTasksError(f"{path} has no filter {used}, only {', '.join(filters)}.")
        return cls(by_filter.get(used, []), used, filters)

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


def _sample(logged: Mapping[str, Any], answers: Answers, keys: Sequence[str]) -> Sample:
    logged = upgraded_sample(logged)
    if (prediction := logged["prediction"]) not in (None, *answers.labels):
        raise ValueError(f"its prediction {prediction!r} is none of {', '.join(answers.labels)}")
    follow_up = logged.get("follow_up")
    record = Record(
        claim=claim_from_doc(logged["doc"], map(Path, logged.get("image_files", ()))),
        prediction=prediction,
        reply=_first(logged["filtered_resps"][0]),
        overlap={key: float(logged[key]) for key in keys if key in logged},
        replies=_replies(logged),
        votes=logged.get("votes", [prediction]),
        label_source=logged.get("label_source"),
        follow_up=None if follow_up is None else Reply(str(follow_up)),
        probabilities=logged.get("probabilities"),
    )
    prompt = logged.get("arguments", {}).get("gen_args_0", {}).get("arg_0", "")
    return Sample(record, logged["doc"]["images"], _first(prompt))


def _replies(logged: Mapping[str, Any]) -> list[Reply]:
    """A claim with several draws or a follow-up lists them. A single reply is the line itself."""
    if draws := logged.get("draws"):
        return [Reply.from_json(draw) for draw in draws]
    text = _first(logged.get("resps", logged["filtered_resps"])[0])
    return [Reply.from_json({**logged, "text": text})]


def _first(logged: Any) -> str:
    return str(logged[0] if isinstance(logged, list) else logged)
