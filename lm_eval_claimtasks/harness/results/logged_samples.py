"""What each line of a samples file records about its claim."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from more_itertools import collapse

from lm_eval_claimtasks.core.reply import total_usage
from lm_eval_claimtasks.harness.task import ClaimTask
from lm_eval_claimtasks.scoring.records import FOLLOW_UP, Record


def finish_samples(
    samples: list[dict[str, Any]],
    task: ClaimTask,
    by_filter: Mapping[str, Sequence[Record]],
    gen_kwargs: Mapping[str, Any],
) -> None:
    """Replace the placeholder logged for each corpus metric with the claim's own fields."""
    # Several processes' samples arrive in the order of their ranks, which `task_hashes` would show.
    filters = list(by_filter)
    positions = {doc["id"]: position for position, doc in enumerate(task.selected)}
    samples.sort(key=lambda each: (filters.index(each["filter"]), positions[each["doc"]["id"]]))
    records = {(name, r.claim.id): r for name, each in by_filter.items() for r in each}
    claims = {claim.id: claim for claim in task.loaded.claims}
    # Weights & Biases reads every metric of the task from every line.
    undefined = dict.fromkeys(entry["metric"] for entry in task.config.metric_list)
    for sample in samples:
        record = records[sample["filter"], sample["doc"]["id"]]
        if record.claim.id in claims:
            sample["image_files"] = task.loaded.image_names(claims[record.claim.id])
        # A server may have refused a setting that the request was built with.
        sample["arguments"] = [
            (prompt, gen_kwargs, *more) for prompt, _, *more in sample["arguments"]
        ]
        for key in sample["metrics"]:
            del sample[key]
        scores = _own_scores(record)
        sample.update(undefined | scores, metrics=list(scores))
        sample.update(_answer_fields(record))
        if task.has_probabilities:
            sample["probabilities"] = record.probabilities
        if task.config.filter_list:
            sample["filtered"] = [str(text) for text in collapse(sample["filtered_resps"])] or [""]
        sample["filtered_resps"] = [record.reply]


def _answer_fields(record: Record) -> dict[str, Any]:
    replies, source, usage = record.replies, record.source, total_usage(record.replies)
    logged = {
        "prediction": record.prediction,
        "label_source": record.label_source,
        "follow_up": record.follow_up.text if record.follow_up else None,
        "finish_reason": source.finish_reason,
        "reasoning": source.reasoning,
        "usage": asdict(usage) if usage else None,
    }
    votes = {"votes": list(record.votes)} if len(record.votes) > 1 else {}
    if len(replies) > 1 or replies[0].follow_up:
        return {**logged, **votes, "draws": [reply.as_json() for reply in replies]}
    return {**logged, **votes}


def _own_scores(record: Record) -> dict[str, float]:
    scores = {"acc": float(record.correct)} if record.claim.label else {}
    scores["parse_rate"] = float(record.prediction is not None)
    scores["follow_up_rate"] = float(record.label_source == FOLLOW_UP)
    if cut_off := [reply.cut_off for reply in record.replies if reply.finish_reason]:
        scores["cut_off_rate"] = sum(cut_off) / len(cut_off)
    return scores | dict(record.overlap)
