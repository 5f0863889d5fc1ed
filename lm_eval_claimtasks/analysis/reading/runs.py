"""A run: one model's answers to one task, whatever file they were read from."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.scoring.metrics import (
    LABEL_METRIC_KINDS,
    Tally,
    label_metrics,
    overlap_keys,
)
from lm_eval_claimtasks.scoring.probabilities import (
    PROBABILITY_METRICS,
    has_one_probability,
    probability_metrics,
)
from lm_eval_claimtasks.scoring.records import Record, scored_among
from lm_eval_claimtasks.tasks.evidence_controls import with_images_reversed
from lm_eval_claimtasks.tasks.spec import TaskSpec

SUBMISSION, PUBLISHED = "submission", "published"


@dataclass(frozen=True)
class Sample:
    """One claim of a run."""

    record: Record
    image_keys: Sequence[str] = ()
    prompt: str = ""
    """As it was logged. For a chat API, that is the messages as JSON."""


@dataclass(frozen=True, kw_only=True)
class Run:
    model: str
    spec: TaskSpec
    source: Path
    samples: Sequence[Sample]
    official: bool
    release: str | None
    """The official release that the claims were recognised as, if any."""
    size: int
    """How many labelled claims the whole split has."""
    data_folder: Path
    notes: Sequence[str] = ()
    """Phrases on the data, and on how the run departs from the official one."""
    choices: Sequence[str] = ()
    """Decoding, effort and shots, which are the entrant's to choose."""
    remarks: Sequence[str] = ()
    """Sentences on how the run was read."""
    signature: str = ""
    board: str = ""
    """Equal for runs with the same data and prompts. Empty where only the answers are known."""
    submission: bool = False
    published: bool = False
    own_options: Options = field(default_factory=Options)
    control: str | None = None
    """The `claimtasks_evidence` that it was answered under."""
    follow_up_question: str = ""
    left_out: Sequence[str] = ()
    """The ids that a predictions file lacks. They are among the samples, with no answer."""
    details: tuple[str, ...] = ()
    """What distinguishes it from other runs of the model on this task."""

    @property
    def name(self) -> str:
        return ", ".join([self.model, *self.details])

    @property
    def model_id(self) -> str | None:
        return self.own_options.model_id

    @property
    def marks(self) -> list[str]:
        """The tags that are shown beside its score."""
        marks = []
        if self.submission:
            marks.append(SUBMISSION)
        if self.published:
            marks.append(PUBLISHED)
        marks += [*self.choices, *self.notes]
        if self.left_out:
            marks.append(f"{len(self.left_out):,} claims left out")
        return marks

    def remarks_for(self, metrics: Collection[str]) -> list[str]:
        """Its own remarks, and those that a reader of these metrics needs."""
        remarks = list(self.remarks)
        if self.left_out:
            remarks.append(
                f"{len(self.left_out):,} claims have no prediction and count as wrong: "
                + first_few(self.left_out)
            )
        gold = {record.claim.label for record in self.records}
        absent = [label for label in self.spec.setting.labels if label not in gold]
        if "macro_f1" in metrics and absent and any(gold):
            remarks.append(
                f"None of these claims has the gold label {' or '.join(absent)}, so macro_f1 "
                "cannot reach 1."
            )
        if self.has_probabilities and any(metric in PROBABILITY_METRICS for metric in metrics):
            remarks += self._remarks_on_probabilities()
        return remarks

    def _remarks_on_probabilities(self) -> list[str]:
        remarks = []
        without = {record.claim.id for record in self.records if not record.probabilities}
        if lacking := sorted(without.difference(self.left_out)):
            remarks.append(
                f"{len(lacking):,} claims have no probability and count as the worst case in the "
                f"metrics of probabilities: {first_few(lacking)}"
            )
        if has_one_probability(self.records):
            remarks.append(
                "A predictions file gives one label's probability. So auroc, brier and ece are for "
                f"{self.spec.setting.supporting_label} against all other labels, in the file and "
                "in any run that is compared with it."
            )
        return remarks

    @cached_property
    def records(self) -> Sequence[Record]:
        return scored_among([sample.record for sample in self.samples])

    @cached_property
    def by_id(self) -> dict[str, Record]:
        return {record.claim.id: record for record in self.records}

    @cached_property
    def plain_claims(self) -> Sequence[Claim]:
        """Its claims with the data's own labels, which a `reversed` control swaps."""
        claims = [record.claim for record in self.records]
        if self.control == "reversed":
            return [with_images_reversed(claim, self.spec.setting.labels) for claim in claims]
        return claims

    @cached_property
    def tally(self) -> Tally:
        return self.spec.tally(self.records)

    def within(self, ids: Iterable[str]) -> Tally:
        """Ids that it lacks are ignored. A pair counts only if both of its halves are there."""
        return self.spec.tally([self.by_id[name] for name in ids if name in self.by_id])

    def only(self, ids: Collection[str]) -> "Run":
        """The run on these of its claims."""
        if len(ids) == len(self.records):
            return self
        samples = [sample for sample in self.samples if sample.record.claim.id in ids]
        return replace(self, samples=samples, left_out=[n for n in self.left_out if n in ids])

    def answered(self) -> "Run":
        """Without the claims that a predictions file leaves out, and then marked as partial."""
        if not self.left_out:
            return self
        ids = self.by_id.keys() - self.left_out
        count = f"{len(self.records):,} claims"
        notes = [n for n in self.notes if n != count and not n.startswith("partial: ")]
        notes.append(f"partial: {len(ids):,} of {self.size:,} claims")
        return replace(self.only(ids), notes=notes)

    @cached_property
    def has_probabilities(self) -> bool:
        return any(record.probabilities for record in self.records)

    @cached_property
    def metrics(self) -> list[str]:
        """The main ones, then each label's precision, recall and F1."""
        return list(dict.fromkeys([*self.main_metrics, *label_metrics(self.spec.setting.labels)]))

    @cached_property
    def main_metrics(self) -> list[str]:
        """The task's metrics that its samples allow, and those of probabilities if it has any."""
        logged, setting = self.records[0].overlap, self.spec.setting
        metrics = [m for m in self.spec.metrics if all(key in logged for key in overlap_keys(m))]
        if self.submission or self.published:
            metrics = [metric for metric in metrics if metric != "follow_up_rate"]
        if self.has_probabilities:
            metrics += probability_metrics((record.claim for record in self.records), setting)
        return metrics

    @cached_property
    def claims_key(self) -> str:
        """Equal for runs on the same claims with the same labels to choose from."""
        claims = (record.claim for record in self.records)
        facts = {c.id: (c.label, c.text, c.cluster, c.pair) for c in claims}
        return fingerprint([self.spec.setting.labels, facts])

    def options(self, given: Options) -> Options:
        """The run's options, overridden by `given`. Its data folder is kept if it still exists."""
        folder = self.data_folder if self.data_folder.is_dir() else None
        chosen = given.model_dump(exclude_unset=True, exclude_none=True)
        return self.own_options.model_copy(update={"data": folder, **chosen})


def expanded_metrics(names: Sequence[str], labels: tuple[str, ...]) -> list[str]:
    """With `precision`, `recall` and `f1` each replaced by that metric of every label."""
    metrics = []
    for name in names:
        of_labels = [metric for metric, (kind, _) in label_metrics(labels).items() if kind == name]
        metrics += of_labels or [name]
    return list(dict.fromkeys(metrics))


def require_metrics(asked: Sequence[str], available: Iterable[str], subject: str) -> None:
    """`subject` names the tasks or runs that have the `available` metrics."""
    known = list(dict.fromkeys(available))
    if unknown := [metric for metric in asked if metric not in (*known, *LABEL_METRIC_KINDS)]:
        message = f"There is no {', '.join(unknown)} for {subject}, only {', '.join(known)}."
        if "auroc" not in known and any(metric in PROBABILITY_METRICS for metric in unknown):
            message += " For probabilities, run with --gen_kwargs logprobs=True."
        raise ClaimTasksError(message)


def alike_in_probabilities(runs: Sequence[Run]) -> list[Run]:
    """If one run has only the supporting label's probability, the others keep only that too.

    Otherwise their `auroc`, `brier` and `ece` would measure different things.
    """
    if not any(has_one_probability(run.records) for run in runs):
        return list(runs)
    return [_with_one_probability(run) for run in runs]


def _with_one_probability(run: Run) -> Run:
    label = run.spec.setting.labels[0]
    samples = []
    for sample in run.samples:
        if given := sample.record.probabilities:
            record = replace(sample.record, probabilities={label: given.get(label, 0.0)})
            sample = replace(sample, record=record)
        samples.append(sample)
    return replace(run, samples=samples)


def name_apart(runs: Sequence[Run]) -> list[Run]:
    """Add details to the names of runs of one task and one model, until the names differ."""
    details: Sequence[Callable[[Run], str]] = (
        lambda run: run.model_id or "",
        lambda run: f"evidence: {run.control}" if run.control else "",
        lambda run: ", ".join(run.choices),
        lambda run: (run.source.parent if run.submission else run.source.parent.parent).name,
        lambda run: run.source.stem,
        lambda run: str(run.source),
    )
    for detail in details:
        seen: dict[tuple[str, str], set[str]] = {}
        for run in runs:
            seen.setdefault((run.name, run.spec.name), set()).add(detail(run))
        runs = [
            replace(run, details=(*run.details, detail(run)))
            if len(seen[run.name, run.spec.name]) > 1 and detail(run)
            else run
            for run in runs
        ]
    return list(runs)


def short_names(runs: Sequence[Run]) -> list[str]:
    """Name each run by what differs between the runs: the model, the task, or both."""
    if len({run.spec.name for run in runs}) == 1:
        return [run.name for run in runs]
    one_model = len({run.name for run in runs}) == 1
    return [run.spec.name if one_model else f"{run.name} on {run.spec.name}" for run in runs]


def remarks_on(runs: Sequence[Run], metrics: Collection[str]) -> list[str]:
    """Each remark once. It starts with the names of its runs, unless it holds for all."""
    about: dict[str, list[str]] = {}
    for run, name in zip(runs, short_names(runs), strict=True):
        for remark in run.remarks_for(metrics):
            about.setdefault(remark, []).append(name)
    return [
        remark if len(names) == len(runs) > 1 else f"{' and '.join(names)}: {remark}"
        for remark, names in about.items()
    ]
