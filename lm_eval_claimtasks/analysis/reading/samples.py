"""The lines of a samples file. A run keeps the labels that it recorded."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.analysis.reading.runs import Sample
from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.asked import NO_FOLLOW_UP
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
    control: str | None
    """The `claimtasks_evidence` that they were answered under."""
    records_follow_ups: bool
    """False for the files of versions that asked each claim once."""

    @classmethod
    def read(cls, path: Path, spec: TaskSpec, wanted: str | None) -> "SamplesFile":
        return cls.of(json_lines(read_text(path, MAX_SAMPLES_BYTES), path), path, spec, wanted)

    @classmethod
    def of(
        cls, lines: Iterable[tuple[str, Any]], path: Path, spec: TaskSpec, wanted: str | None
    ) -> "SamplesFile":
        """`lines` are places and samples. Of several filters, `wanted` or else the first."""
        answers = spec.setting.answers
        keys = [key for metric in spec.metrics for key in overlap_keys(metric)]
        by_filter: dict[str, list[Sample]] = {}
        control, records_follow_ups = None, False
        for place, logged in lines:
            try:
                name, sample = str(logged.get("filter", NO_FILTER)), _sample(logged, answers, keys)
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise ClaimTasksError(
                    f"{path}, {place}: not a sample of {spec.name} ({error!r})."
                ) from None
            by_filter.setdefault(name, []).append(sample)
            control = logged["doc"].get("evidence_control")
            records_follow_ups = "label_source" in logged
        filters = list(by_filter) or [NO_FILTER]
        used = wanted if wanted and len(filters) > 1 else filters[0]
        if used not in filters:
            raise ClaimTasksError(f"{path} has no filter {used}, only {', '.join(filters)}.")
        return cls(by_filter.get(used, []), used, filters, control, records_follow_ups)

    @property
    def choices(self) -> list[str]:
        choices = [] if self.records_follow_ups else [NO_FOLLOW_UP]
        if self.filters != [NO_FILTER]:
            choices.append(f"filter {self.filter}")
        return choices

    @property
    def remarks(self) -> list[str]:
        if not (others := [name for name in self.filters if name != self.filter]):
            return []
        return [f"This is the filter {self.filter}. --filter can choose {', '.join(others)}."]


def is_samples_file(text: str) -> bool:
    return bool(re.match(r'\s*\{[^\n]*"filtered_resps"\s*:', text))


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
        probabilities=_probabilities(logged.get("probabilities") or {}, answers),
    )
    return Sample(record, logged["doc"]["images"], _prompt(logged.get("arguments")))


def _probabilities(logged: Mapping[str, Any], answers: Answers) -> dict[str, float] | None:
    if not logged:
        return None
    found = {label: float(logged.get(label, 0)) for label in answers.labels}
    if not (min(found.values()) >= 0 and math.isclose(sum(found.values()), 1, abs_tol=1e-3)):
        raise ValueError(f"its probabilities of {', '.join(found)} do not sum to 1")
    return found


def _prompt(arguments: Any) -> str:
    """A samples file names each request and argument. `simple_evaluate` lists them."""
    if not arguments:
        return ""
    if isinstance(arguments, list):
        return _first(arguments[0][0])
    return _first(arguments["gen_args_0"]["arg_0"])


def _replies(logged: Mapping[str, Any]) -> list[Reply]:
    """A claim with several draws or a follow-up lists them. A single reply is the line itself."""
    if draws := logged.get("draws"):
        return [Reply.from_json(draw) for draw in draws]
    text = _first(logged.get("resps", logged["filtered_resps"])[0])
    return [Reply.from_json({**logged, "text": text})]


def _first(logged: Any) -> str:
    return str(logged[0] if isinstance(logged, list) else logged)
