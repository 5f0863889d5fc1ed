"""A simulated paper: text that states no result, and claims with true and edited evidence."""

from dataclasses import dataclass
from typing import Any

from lm_eval_claimtasks.benchmarks.claimsynth.draws import Draws
from lm_eval_claimtasks.benchmarks.claimsynth.pictures import (
    Drawable,
    Mark,
    PrintedTable,
    Style,
    random_style,
)
from lm_eval_claimtasks.benchmarks.claimsynth.result_claims import claim_for
from lm_eval_claimtasks.benchmarks.claimsynth.results import (
    FIGURE_EDITS,
    TABLE_EDITS,
    ScoreGrid,
    random_results,
)

METHOD_STEMS = ("Arbo", "Cyra", "Delto", "Fenno", "Halo", "Lumi", "Mira", "Orvo", "Quilo", "Tavi")
METHOD_ENDINGS = ("Net", "Former", "Mix", "Flow", "Tune", "Graph", "Boost", "Prop")
DATA_STEMS = ("Bel", "Dor", "Esk", "Gant", "Jun", "Kor", "Nim", "Pell", "Sav", "Wen")
DATA_ENDINGS = ("Bench", "Set", "Eval", "-10k", "-Hard", "-XL", "Suite")
PROBLEMS = {
    "ml": ("image classification", "anomaly detection", "node classification"),
    "nlp": ("intent detection", "relation extraction", "topic classification"),
}
METRICS = ("accuracy", "F1 score", "recall", "precision")
CONDITIONS = (
    "with the full training set",
    "with a tenth of the training set",
    "with noisy training labels",
    "with a fixed compute budget",
    "without data augmentation",
)
FIGURE_MARKS: tuple[Mark, ...] = ("bar", "bar", "line")


@dataclass(frozen=True)
class SimulatedPair:
    claim: str
    caption: str
    context: str
    operation: str
    evidence: dict[str, ScoreGrid]
    style: Style
    mark: Mark

    def picture(self, label: str) -> Drawable:
        results = self.evidence[label]
        if results.is_table:
            return PrintedTable(self.style, results.rows())
        return results.plot(self.style, self.mark)


class SimulatedPaper:
    """Its text is settled before any score is drawn, so it cannot give a label away."""

    def __init__(self, draws: Draws) -> None:
        self._draws = draws
        self.domain = draws.pick(list(PROBLEMS))
        self._problem = draws.pick(PROBLEMS[self.domain])
        self._methods = draws.names(METHOD_STEMS, METHOD_ENDINGS, 6)
        self._data_sets = draws.names(DATA_STEMS, DATA_ENDINGS, 5)
        self._conditions = draws.shuffled(CONDITIONS)
        self._printed = {"Table": 0, "Figure": 0}

    def text(self) -> dict[str, Any]:
        problem = self._problem
        sections = {
            "Introduction": f"Methods for {problem} are seldom compared under equal conditions.",
            "Methods": f"We compare {', '.join(self._methods)}, each with its default settings.",
            "Experiments": f"The data sets are {', '.join(self._data_sets)}. "
            "All scores are percentages, and higher is better.",
            "Conclusion": f"The tables and figures give our comparison of methods for {problem}.",
            "Appendix": "This paper, its methods, its data sets and its scores are simulated.",
        }
        return {
            "title": f"A comparison of six methods for {problem}",
            "abstract": f"We score six methods for {problem} under several training conditions.",
            "full_text": [
                {"section_name": name, "paragraphs": [text]} for name, text in sections.items()
            ],
        }

    def next_pair(self, is_table: bool) -> SimulatedPair:
        draws, kind = self._draws, "Table" if is_table else "Figure"
        self._printed[kind] += 1
        name = f"{kind} {self._printed[kind]}"
        metric, condition = draws.pick(METRICS), self._conditions.pop()
        operation, edit = draws.pick(TABLE_EDITS if is_table else FIGURE_EDITS)
        claim = None
        while claim is None:
            drawn = random_results(draws, is_table, metric, self._methods, self._data_sets)
            # A coin decides which version counts as the original.
            supporting, refuting = draws.shuffled((drawn, edit(draws, drawn)))
            claim = claim_for(draws, supporting, refuting)
        return SimulatedPair(
            claim=claim,
            caption=f"{name}: Test {metric} (%) of each method, trained {condition}.",
            context=f"We next train the methods {condition}. {name} reports their {metric}.",
            operation=operation,
            evidence={"Supported": supporting, "Refuted": refuting},
            style=random_style(draws),
            mark=draws.pick(FIGURE_MARKS),
        )
