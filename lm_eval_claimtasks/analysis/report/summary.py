"""The figures of one section of the report: runs that are on the same claims."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lm_eval_claimtasks.analysis.audit import BlindClassifier
from lm_eval_claimtasks.analysis.compare import Comparison
from lm_eval_claimtasks.analysis.runs import Run, short_names
from lm_eval_claimtasks.benchmarks.climateviz.library import Library
from lm_eval_claimtasks.claims import Figure
from lm_eval_claimtasks.errors import ClaimTasksError
from lm_eval_claimtasks.options import Options
from lm_eval_claimtasks.scoring.bootstrap import Difference, Estimate, estimate, paired_differences
from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.records import Record

NO_ANSWER = "no answer"
Facets = dict[str, Sequence[str]]


@dataclass(frozen=True)
class Slice:
    name: str
    claims: int
    accuracies: list[Estimate]
    last_minus_first: Difference | None


class Summary:
    def __init__(self, runs: Sequence[Run], options: Options) -> None:
        first = runs[0]
        self.runs = runs
        self.options = first.options(options)
        self.labels = first.spec.setting.labels
        self.title = ", ".join(dict.fromkeys(run.spec.name for run in runs))
        self.names = short_names(runs)
        self.claims = [record.claim for record in first.records]
        self.facets: dict[str, Facets] = {claim.id: dict(claim.facets) for claim in self.claims}
        self.remarks = list(dict.fromkeys("; ".join(run.notes) for run in runs if run.notes))
        self.scores = [estimate(run.tally, run.metrics) for run in runs]
        self.metrics = list(dict.fromkeys(metric for run in runs for metric in run.metrics))
        self.comparisons = [Comparison.of(first, other) for other in runs[1:]]
        self.figures = [*self._chance(), *self._blind(), *self._published()]

    def _chance(self) -> list[Figure]:
        share = 1 / len(self.labels)
        return [Figure("Chance", "acc", share), Figure("Chance", "pair_acc", share**2)]

    def _published(self) -> Sequence[Figure]:
        first = self.runs[0]
        if any(note.startswith("generated") for note in first.notes):
            return ()
        return first.spec.benchmark.published(first.spec.setting, first.spec.split)

    def _blind(self) -> list[Figure]:
        spec = self.runs[0].spec
        if "chart type" not in self.claims[0].facets:
            return [Figure("Blind: a pair's halves have the same text", "pair_acc", 0.0)]
        source = spec.benchmark.shot_splits[spec.split]
        try:
            library = Library(self.options.data_folder)
            known = {row.claim.id for row in library.rows(spec.split)}
            if not known.issuperset(self.facets):
                raise ClaimTasksError(f"{library.store.root} does not hold this run's claims.")
            training = [row.claim for row in library.rows(source)]
            blind = BlindClassifier(training).predict(self.claims)
            for record in blind:
                outcome = "gets it right" if record.correct else "misses it"
                self.facets[record.claim.id]["blind classifier"] = [outcome]
            types = library.reasoning_types()
        except ClaimTasksError as error:
            self.remarks.append(f"No blind classifier or reasoning types: {error}")
            return []
        if not types:
            self.remarks.append("No reasoning types: annotated_reasoning.csv could not be had.")
        for name in self.facets.keys() & types.keys():
            self.facets[name]["reasoning type"] = types[name]
        title = f"Blind classifier, trained on {len(training):,} {source} claims"
        found = estimate(Tally(blind, self.labels), ["acc", "macro_f1"])
        return [Figure(title, metric, each.value or 0.0) for metric, each in found.items()]

    def confusion(self, run: Run) -> Mapping[tuple[str | None, str], int]:
        return Counter((r.claim.label, r.prediction or NO_ANSWER) for r in run.records)

    def slices(self) -> dict[str, list[Slice]]:
        members: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name, facets in self.facets.items():
            for facet, values in facets.items():
                for value in values:
                    members[facet][value].append(name)
        by_id = [{record.claim.id: record for record in run.records} for run in self.runs]
        return {
            facet: [
                self._slice(value, [[records[name] for name in names] for records in by_id])
                for value, names in sorted(values.items(), key=lambda item: -len(item[1]))
            ]
            for facet, values in members.items()
        }

    def _slice(self, name: str, records: list[list[Record]]) -> Slice:
        tallies = [Tally(each, self.labels) for each in records]
        gap = paired_differences(tallies[0], tallies[-1], ["acc"])["acc"] if tallies[1:] else None
        return Slice(name, len(records[0]), [estimate(t, ["acc"])["acc"] for t in tallies], gap)
