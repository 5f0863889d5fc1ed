"""A run: one model's answers to one task, whatever file they were read from."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.scoring.metrics import Tally, overlap_keys
from lm_eval_claimtasks.scoring.records import Record, scored_among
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
    details: tuple[str, ...] = ()
    """What tells it from other runs of the model on this task."""

    @property
    def name(self) -> str:
        return ", ".join([self.model, *self.details])

    @property
    def marks(self) -> list[str]:
        """All that is to be shown beside its score."""
        kinds = {SUBMISSION: self.submission, PUBLISHED: self.published}
        return [*(kind for kind in kinds if kinds[kind]), *self.choices, *self.notes]

    @cached_property
    def records(self) -> Sequence[Record]:
        return scored_among([sample.record for sample in self.samples])

    @cached_property
    def tally(self) -> Tally:
        return self.spec.tally(self.records)

    def within(self, ids: Container[str]) -> Tally:
        """A pair counts only if both of its halves are among the ids."""
        return self.spec.tally([record for record in self.records if record.claim.id in ids])

    @cached_property
    def metrics(self) -> list[str]:
        """Those that the samples hold all the makings of."""
        logged = self.records[0].overlap
        return [m for m in self.spec.metrics if all(key in logged for key in overlap_keys(m))]

    @cached_property
    def claim_facts(self) -> dict[str, tuple[str | None, ...]]:
        """By id, all that two runs must agree on for their answers to be paired."""
        claims = (record.claim for record in self.records)
        return {c.id: (c.label, c.text, c.cluster, c.pair) for c in claims}

    @cached_property
    def claims_key(self) -> str:
        """Equal for runs on the same claims with the same labels to choose from."""
        return fingerprint([self.spec.setting.labels, self.claim_facts])

    def options(self, given: Options) -> Options:
        """The run's own, and its data folder unless that is gone, under those of the user."""
        folder = self.data_folder if self.data_folder.is_dir() else None
        chosen = given.model_dump(exclude_unset=True, exclude_none=True)
        return self.own_options.model_copy(update={"data": folder, **chosen})


def name_apart(runs: Sequence[Run]) -> list[Run]:
    """Add the least that tells two runs of one task and one model apart."""
    details = (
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
    """Each run by what differs between them: the model, the task, or both."""
    if len({run.spec.name for run in runs}) == 1:
        return [run.name for run in runs]
    one_model = len({run.name for run in runs}) == 1
    return [run.spec.name if one_model else f"{run.name} on {run.spec.name}" for run in runs]


def remarks_on(runs: Sequence[Run]) -> list[str]:
    """Each once, after the names of the runs that it is about unless that is all of them."""
    about: dict[str, list[str]] = {}
    for run, name in zip(runs, short_names(runs), strict=True):
        for remark in run.remarks:
            about.setdefault(remark, []).append(name)
    return [
        remark if len(names) == len(runs) > 1 else f"{' and '.join(names)}: {remark}"
        for remark, names in about.items()
    ]
