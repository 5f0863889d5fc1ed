"""Accuracies from the abstract of the ClimateViz paper."""

from lm_eval_claimtasks.core.benchmarks import Figure
from lm_eval_claimtasks.core.settings import Setting

_FIGURES = (
    Figure("Paper: best models, lower figure", "acc", 0.762),
    Figure("Paper: best models, upper figure", "acc", 0.778),
    Figure("Paper: people, lower figure", "acc", 0.893),
    Figure("Paper: people, upper figure", "acc", 0.927),
)


def published(_setting: Setting, _split: str) -> tuple[Figure, ...]:
    return _FIGURES
