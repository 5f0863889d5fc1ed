"""What a run's results say beyond the numbers: what was asked, and what came back."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

from more_itertools import collapse

from lm_eval_claimtasks.core.asked import OUTPUT_FORMAT
from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.core.reply import FAILED, Reply, Usage, total_usage
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.requests.follow_up import follow_up_question
from lm_eval_claimtasks.harness.results.aggregation import STDERR
from lm_eval_claimtasks.harness.results.redaction import redacted
from lm_eval_claimtasks.harness.task import ClaimTask
from lm_eval_claimtasks.scoring.records import FOLLOW_UP, Record, scored_among

LOW_PARSE_RATE = 0.9


def finish_results(
    results: dict[str, Any], ours: Mapping[str, ClaimTask], backend: Backend
) -> None:
    unofficial = set()
    for name, task in ours.items():
        records = task.aggregator.records[0]
        scored = _turns(scored_among(records))
        turns = _turns(records)
        asked = replace(
            task.asked,
            failed=sum(turn.finish_reason == FAILED for turn in scored),
            decoding=task.asked.decoding.without(name for turn in turns for name in turn.refused),
        )
        row, config = results["results"][name], results["configs"][name]
        if not asked.official:
            unofficial.add(name)
        if asked.notes:
            config["task_alias"] = row["alias"] = f"{row['alias']} ({'; '.join(asked.notes)})"
        for key in [key for key in row if STDERR * 2 in key]:
            del row[key]
        usage = total_usage(reply for record in records for reply in record.replies)
        question = follow_up_question(task.spec.setting.answers) if asked.follow_up else None
        filters = [each["name"] for each in task.config.filter_list or [{"name": "none"}]]
        config["generation_kwargs"] = asked.decoding.gen_kwargs()
        config["metadata"]["signature"] = asked.signature
        config["metadata"]["claimtasks"] = {
            "format": OUTPUT_FORMAT,
            "model": asked.model.name,
            **task.spec.recorded(),
            "official": asked.official,
            "release": asked.data.split.release,
            "size": asked.data.split.size,
            "notes": asked.notes,
            "evidence_verified": asked.data.verified,
            "data_folder": str(task.loaded.folder),
            "board": asked.board,
            "choices": asked.choices,
            "decoding": backend.sent(asked.decoding),
            "filters": filters,
            "usage": asdict(usage) if usage else dict.fromkeys(f.name for f in fields(Usage)),
            "follow_up_question": question,
            "served_models": dict(Counter(t.served_model for t in turns if t.served_model)),
            "resumed": sum(turn.resumed for turn in turns),
        }
        by_filter = dict(zip(filters, task.aggregator.records, strict=True))
        _finish_samples(results.get("samples", {}).get(name, ()), task, by_filter)
    _mark_groups(results, unofficial)
    # The harness copies --model_args into the metadata of every task, and people publish this file.
    for config in results["configs"].values():
        config.update(
            {k: redacted(config[k]) for k in ("metadata", "generation_kwargs") if k in config}
        )
    _warn_of_lost_labels(ours)


def _turns(records: Sequence[Record]) -> list[Reply]:
    return [turn for record in records for reply in record.replies for turn in reply.turns]


def _finish_samples(
    samples: Sequence[dict[str, Any]], task: ClaimTask, by_filter: Mapping[str, Sequence[Record]]
) -> None:
    """Log what is true of each claim, in place of one item repeated for every corpus metric."""
    records = {(name, r.claim.id): r for name, each in by_filter.items() for r in each}
    claims = {claim.id: claim for claim in task.loaded.claims}
    # Weights & Biases reads every metric of the task from every line.
    undefined = dict.fromkeys(entry["metric"] for entry in task.config.metric_list)
    for sample in samples:
        record = records[sample["filter"], sample["doc"]["id"]]
        if record.claim.id in claims:
            sample["image_files"] = task.loaded.image_names(claims[record.claim.id])
        for key in sample["metrics"]:
            del sample[key]
        scores = _own_scores(record)
        sample.update(undefined | scores, metrics=list(scores), prediction=record.prediction)
        replies, source, usage = record.replies, record.source, total_usage(record.replies)
        sample.update(finish_reason=source.finish_reason, reasoning=source.reasoning)
        sample["usage"] = usage and asdict(usage)
        sample["label_source"] = record.label_source
        sample["follow_up"] = record.follow_up and record.follow_up.text
        if task.asked.decoding.logprobs or task.asked.repeats > 1:
            sample["probabilities"] = record.probabilities
        if len(record.votes) > 1:
            sample["votes"] = list(record.votes)
        if len(replies) > 1 or replies[0].follow_up:
            sample["draws"] = [reply.as_json() for reply in replies]
        if task.config.filter_list:
            sample["filtered"] = [*map(str, collapse(sample["filtered_resps"]))] or [""]
        sample["filtered_resps"] = [record.reply]


def _own_scores(record: Record) -> dict[str, float]:
    scores = {"acc": float(record.correct)} if record.claim.label else {}
    scores["parse_rate"] = float(record.prediction is not None)
    scores["follow_up_rate"] = float(record.label_source == FOLLOW_UP)
    if told := [reply.cut_off for reply in record.replies if reply.finish_reason]:
        scores["cut_off_rate"] = sum(told) / len(told)
    return scores | dict(record.overlap)


def _mark_groups(results: dict[str, Any], unofficial: set[str]) -> None:
    members = results.get("group_subtasks", {})

    def is_marked(name: str) -> bool:
        return name in unofficial or any(map(is_marked, members.get(name, ())))

    for group in filter(is_marked, members):
        for table in ("results", "groups"):
            if row := results.get(table, {}).get(group):
                row["alias"] = f"{row.get('alias', group)} (partial or custom: see its tasks)"


def _warn_of_lost_labels(ours: Mapping[str, ClaimTask]) -> None:
    """One warning for the run, from the records alone, so that it is the same from a cache."""
    cut_off, low = [], []
    for name, task in ours.items():
        records = min(task.aggregator.records, key=_parse_rate)
        if lost := sum(record.cut_off_votes for record in records):
            cut_off.append(f"{name} {lost:,} of {len(records) * task.asked.repeats:,}")
        unexplained = sum(r.prediction is None and not r.cut_off_votes for r in records)
        if unexplained / len(records) > 1 - LOW_PARSE_RATE:
            low.append(f"{name} {_parse_rate(records):.2f}")
    said = []
    if cut_off:
        longer = max(16384, *(2 * (task.asked.decoding.limit or 0) for task in ours.values()))
        said.append(
            f"Replies cut off at the token limit before they gave a label ({', '.join(cut_off)}) "
            f"lower parse_rate and the scores. Raise it, as in --gen_kwargs max_gen_toks={longer}."
        )
    if low:
        is_plain = any("chat_template" in task.asked.prompts.layout for task in ours.values())
        cause = (
            "No chat template was applied. For a chat model, add --apply_chat_template."
            if is_plain
            else "The model does not seem to follow the answer format: read its replies with "
            "--log_samples. If they are empty or unfinished, raise --gen_kwargs max_gen_toks=N."
        )
        said.append(f"Low parse_rate ({', '.join(low)}); unparsed replies count as wrong. {cause}")
    if said:
        log.warning(" ".join(said))


def _parse_rate(records: Sequence[Record]) -> float:
    return sum(record.prediction is not None for record in records) / len(records)
