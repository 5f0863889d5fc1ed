"""A format 1 run's results and samples, put into today's shape."""

from collections.abc import Mapping
from typing import Any

from lm_eval_claimtasks.core.asked import signature_parts
from lm_eval_claimtasks.core.claims import Split
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.scoring.metrics import metric_names
from lm_eval_claimtasks.tasks.spec import TaskSpec

_UNCHECKED = (
    "The older version that made it did not check its prompt or its evidence, so it is not "
    "vouched for as official. It has no finish reasons or token counts."
)
_DECODING_CHOICES = ("temperature", "top_p", "top_k", "reasoning_effort")


def upgraded_metadata(task: str, results: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """A task's `metadata.claimtasks`, and remarks on what it lacks. Later formats pass through."""
    config = results["configs"][task]
    ours = config["metadata"]["claimtasks"]
    if ours["format"] != 1:
        return ours, []
    signed = signature_parts(config["metadata"]["signature"])
    shots, asked = results["n-shot"].get(task), config.get("generation_kwargs") or {}
    choices = [f"{shots}-shot"] if shots else []
    choices += [f"{key} {asked[key]}" for key in _DECODING_CHOICES if asked.get(key)]
    counts, notes = results["n-samples"][task], ours["notes"]
    if not ours["release"]:  # It counted the user's own rows against the official split's.
        own = Split((), counts["original"], None).describe(counts["effective"])
        notes = [own[0] if note.startswith("partial: ") else note for note in notes]
    # It let a task list another benchmark's metrics.
    known = metric_names(TaskSpec.from_recorded(task, ours).setting.own_metrics)
    upgraded = {
        **ours,
        "metrics": [metric for metric in ours["metrics"] if metric in known],
        "official": False,
        "notes": [*notes, "older run, not checked"],
        "size": counts["original"],
        "choices": choices,
        "board": fingerprint([signed["data"], signed["prompt"]]),
    }
    return upgraded, [_UNCHECKED]


def upgraded_sample(logged: Mapping[str, Any]) -> Mapping[str, Any]:
    """Format 1 kept only the text of each draw. Later formats pass through."""
    if "finish_reason" in logged:
        return logged
    texts = logged.get("resps", [logged["filtered_resps"]])[0]
    return {**logged, "draws": [{"text": str(text)} for text in texts]}
