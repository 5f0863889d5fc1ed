"""SciTab's settings, its one file, and the paper's scores."""

from collections.abc import Mapping
from typing import Any

from lm_eval_claimtasks.benchmarks.verdicts import verdicts
from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.benchmarks import Benchmark, Figure
from lm_eval_claimtasks.core.settings import Setting
from lm_eval_claimtasks.files.downloads import GitHubFile
from lm_eval_claimtasks.tasks.claim_table import Fields, cell_text
from lm_eval_claimtasks.tasks.table_reader import PinnedFile, PinnedReader

_LABEL_NAMES_IN_THE_PAPER = {
    "supports": ["true"],
    "refutes": ["false"],
    "not enough info": ["unknown"],
}
SETTINGS = {
    name: Setting(
        verdicts("supports", "refutes", third, also=_LABEL_NAMES_IN_THE_PAPER),
        table="cells",
        primary_metric="macro_f1",
    )
    for name, third in {"3class": "not enough info", "2class": None}.items()
}
_REMOTE = GitHubFile(
    "XinyuanLu00/SciTab",
    "217cfbd71ebf39ba26a0938f0d87a9fce560e0fe",
    "dataset/sci_tab.json",
    "883843572567e6e2457870c349be83dfc2392fe4d13d89317d06ccf908d21573",
)
_FILES = {"test": PinnedFile("scitab/sci_tab.json", _REMOTE, "a951ddccc70770d1")}
# Zero-shot macro-F1, with two labels and with three.
_SCORES = {
    "one person (a sample)": {2: 0.9240, 3: 0.8473},
    "GPT-4": {2: 0.7822, 3: 0.6480},
    "InstructGPT": {2: 0.6844, 3: 0.4141},
    "Vicuna-7B": {2: 0.6362, 3: 0.3247},
    "Flan-T5-XL": {2: 0.5241, 3: 0.3805},
    "Flan-T5-base": {2: 0.4738, 3: 0.2656},
}


class SciTabReader(PinnedReader):
    FILES = _FILES
    COLUMNS = ("id", "claim", "label", "paper_id", "table_column_names", "table_content_values")

    def all_answers(self) -> Answers:
        return SETTINGS["3class"].answers

    def fields(self, cells: Mapping[str, Any]) -> Fields:
        header, body = cells.get("table_column_names"), cells.get("table_content_values")
        table: list[Any] = [header, *body] if isinstance(body, list) else []
        if len(table) < 2 or not all(isinstance(line, list) for line in table):
            raise ValueError("the table is not a list of column names and a list of rows")
        if not cell_text(cells.get("paper_id")):
            raise ValueError("the paper_id is empty")
        large = sum(map(len, table[1:])) > 50
        return {
            **{name: cells.get(name) for name in ("id", "claim", "label")},
            "caption": cells.get("table_caption"),
            "table": table,
            "cluster": cells["paper_id"],
            "facets": {"table size": "over 50 cells" if large else "up to 50 cells"},
        }


def _published(setting: Setting, _split: str) -> list[Figure]:
    labels = len(setting.labels)
    return [Figure(f"Paper: {name}", "macro_f1", by[labels]) for name, by in _SCORES.items()]


_TASKS = ("scitab", "scitab_2class")
BENCHMARK = Benchmark(
    SETTINGS,
    tuple(_FILES),
    SciTabReader,
    main_tasks=_TASKS,
    published=_published,
    audited={name: name for name in _TASKS},
)
