"""A file of predictions or of samples, matched with a task's gold labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from lm_eval_claimtasks.analysis.reading.prediction_rows import (
    PredictionRow,
    prediction_rows,
    read_probability,
)
from lm_eval_claimtasks.analysis.reading.runs import Run, Sample
from lm_eval_claimtasks.analysis.reading.samples import (
    MAX_SAMPLES_BYTES,
    SamplesFile,
    is_samples_file,
)
from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few, refuse
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.files.disk import read_text
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.tasks.evidence_controls import require_applicable, with_images_reversed
from lm_eval_claimtasks.tasks.spec import TaskSpec


@dataclass(frozen=True)
class Predictions:
    path: Path
    by_id: Mapping[str, Record]
    """A record's claim has only what the file holds, which may be its id alone."""
    remarks: Sequence[str] = ()
    logged: SamplesFile | None = None

    @classmethod
    def read(cls, path: Path, spec: TaskSpec, filter_name: str | None = None) -> "Predictions":
        text = read_text(path, MAX_SAMPLES_BYTES)
        if is_samples_file(text):
            logged = SamplesFile.read(path, spec, filter_name)
            records = [sample.record for sample in logged.samples]
            return cls(path, _by_id(records, path), logged.remarks, logged)
        rows = prediction_rows(text, path, spec)
        records = _records(rows, _probabilities(rows, path, spec), spec)
        return cls(path, _by_id(records, path), _on_probabilities(rows, records, spec))

    def on(self, claim: Claim) -> Record:
        """A claim that the file leaves out has no answer."""
        given = self.by_id.get(claim.id)
        return replace(given, claim=claim) if given else Record(claim, None)


@dataclass(frozen=True)
class Matched:
    """A file's predictions beside the labels of a task."""

    predictions: Predictions
    spec: TaskSpec
    options: Options
    folder: Path
    split: Split

    @classmethod
    def of(
        cls, path: Path, spec: TaskSpec, options: Options, filter_name: str | None = None
    ) -> "Matched":
        spec = spec.fitted(options)
        reader = spec.reader(options)
        predictions = Predictions.read(path, spec, filter_name)
        return cls(predictions, spec, options, reader.folder, reader.gold(not predictions.logged))

    def __post_init__(self) -> None:
        misfit = f"{self.predictions.path} does not fit {self.spec.name} in {self.folder}"
        by_id = self.predictions.by_id
        shared = [(claim, by_id[claim.id].claim) for claim in self.claims if claim.id in by_id]
        if not shared:
            raise ClaimTasksError(
                f"{misfit}: they share no id. Check the task and the data folder."
            )
        refuse(
            (c.id for c, given in shared if c.text and given.text not in ("", c.text)),
            f"{misfit}: the same ids stand for other claims",
            "Use the data folder of the run.",
        )

    @cached_property
    def claims(self) -> Sequence[Claim]:
        return [claim for claim in self.split.claims if claim.label]

    @cached_property
    def missing(self) -> list[str]:
        return [claim.id for claim in self.claims if claim.id not in self.predictions.by_id]

    @cached_property
    def ignored(self) -> list[str]:
        return sorted(self.predictions.by_id.keys() - {claim.id for claim in self.claims})

    @cached_property
    def unreadable(self) -> list[str]:
        given = (self.predictions.by_id.get(claim.id) for claim in self.claims)
        return [record.claim.id for record in given if record and record.prediction is None]

    def as_run(self, claims: Sequence[Claim], control: str | None) -> Run:
        """`claims` is `self.claims`, or the same claims with their text or references added."""
        require_applicable(self.spec, control)
        if control == "reversed":
            claims = [with_images_reversed(claim, self.spec.setting.labels) for claim in claims]
        notes = self.split.describe(len(claims))
        if control:
            notes.append(f"evidence: {control}")
        logged = self.predictions.logged
        return Run(
            model=self.predictions.path.stem,
            spec=self.spec,
            source=self.predictions.path,
            samples=[Sample(self.predictions.on(claim)) for claim in claims],
            official=False,
            release=None if control else self.split.release,
            size=self.split.size,
            data_folder=self.folder,
            notes=notes,
            choices=logged.choices if logged else (),
            remarks=self._remarks(),
            submission=not logged,
            own_options=self.options,
            control=control,
            left_out=self.missing,
        )

    def _remarks(self) -> list[str]:
        kinds = {
            "predictions are none of the task's labels and count as wrong": self.unreadable,
            "predictions are for ids with no label and are not scored": self.ignored,
        }
        counts = [f"{len(ids):,} {what}: {first_few(ids)}" for what, ids in kinds.items() if ids]
        return [*self.predictions.remarks, *counts]


def _by_id(records: Sequence[Record], path: Path) -> dict[str, Record]:
    refuse(
        (name for name, count in Counter(r.claim.id for r in records).items() if count > 1),
        f"{path} has duplicate ids",
        "Keep one prediction for each.",
    )
    return {record.claim.id: record for record in records}


def _records(
    rows: Sequence[PredictionRow], probabilities: Mapping[str, Mapping[str, float]], spec: TaskSpec
) -> list[Record]:
    labels, read_label = spec.setting.labels, cache(spec.read_label)
    records = []
    for row in rows:
        if row.is_exact:
            prediction = row.label if row.label in labels else None
        else:
            prediction = read_label(row.label)
        record = Record(Claim(row.id, None, ""), prediction, row.explanation)
        if row.reasoning:
            reply = Reply(row.explanation or row.label, reasoning=row.reasoning)
            record = replace(record, reply=reply.text, replies=[reply])
        if row.id in probabilities:
            record = replace(record, probabilities=probabilities[row.id])
        records.append(record)
    return records


def _probabilities(
    rows: Sequence[PredictionRow], path: Path, spec: TaskSpec
) -> dict[str, dict[str, float]]:
    """By id. Of three labels or more, the file does not say how the others share the rest."""
    if (supporting := spec.setting.supporting_label) is None:
        return {}
    others = [label for label in spec.setting.labels if label != supporting]
    found, faults = {}, []
    for row in rows:
        try:
            probability = read_probability(row.probability)
        except ValueError:
            faults.append(f"{row.id}: {row.probability}")
            continue
        if probability is not None:
            found[row.id] = {supporting: probability}
            if len(others) == 1:
                found[row.id][others[0]] = 1 - probability
    refuse(
        faults,
        f"{path} has probabilities that are not numbers from 0 to 1",
        f"Give the probability of {supporting}, as in 0.85 or 85%.",
    )
    return found


def _on_probabilities(
    rows: Sequence[PredictionRow], records: Sequence[Record], spec: TaskSpec
) -> list[str]:
    if (supporting := spec.setting.supporting_label) is None:
        if any(row.probability for row in rows):
            return [f"The probability column is not used: {spec.name} has no supporting label."]
        return []
    against = [
        record.probabilities[supporting]
        for record in records
        if record.probabilities and record.prediction not in (None, supporting)
    ]
    contrary = sum(probability > 0.5 for probability in against)
    if contrary <= len(against) / 2:
        return []
    return [
        f"{contrary:,} of the {len(against):,} rows that predict another label than {supporting} "
        f"have a probability over 0.5. The column is read as the probability of {supporting}, not "
        "as the confidence in the prediction."
    ]
