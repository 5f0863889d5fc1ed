"""Subtask 1 scores from the SciClaimEval paper, which used release v1.0."""

from lm_eval_claimtasks.benchmarks.sciclaimeval.release_rows import VERDICTS
from lm_eval_claimtasks.core.benchmarks import Figure
from lm_eval_claimtasks.core.settings import Setting

_METRICS = ("macro_f1", "pair_acc")
_MODELS = {
    "o4-mini": {"val": (0.829, 0.682), "test": (0.791, 0.606)},
    "Qwen3-VL-30B-A3B": {"val": (0.760, 0.548), "test": (0.714, 0.463)},
    "Qwen3-VL-8B": {"val": (0.721, 0.469), "test": (0.701, 0.443)},
    "InternVL3.5-1B": {"val": (0.523, 0.196), "test": (0.518, 0.206)},
}
_PEOPLE = (
    Figure("Paper: people, tables (a sample)", "macro_f1", 0.879),
    Figure("Paper: people, figures (a sample)", "macro_f1", 0.896),
)


def published(setting: Setting, split: str) -> tuple[Figure, ...]:
    if setting.labels != VERDICTS or setting.table:
        return ()
    models = (
        Figure(f"Paper, v1.0: {model}", metric, value)
        for model, scores in _MODELS.items()
        for metric, value in zip(_METRICS, scores[split], strict=True)
    )
    return (*models, *_PEOPLE)
