"""What a run's results say beyond the numbers: what was asked, and what came back."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from typing import Any

from lm_eval_claimtasks.core.asked import OUTPUT_FORMAT, Asked
from lm_eval_claimtasks.core.reply import FAILED, Reply, Usage, total_usage
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.requests.follow_up import follow_up_question
from lm_eval_claimtasks.harness.results.aggregation import STDERR
from lm_eval_claimtasks.harness.results.logged_samples import finish_samples
from lm_eval_claimtasks.harness.results.lost_labels import warn_of_lost_labels
from lm_eval_claimtasks.harness.results.redaction import redacted
from lm_eval_claimtasks.harness.task import ClaimTask
from lm_eval_claimtasks.scoring.records import Record, scored_among


def finish_results(
    results: dict[str, Any], ours: Mapping[str, ClaimTask], backend: Backend
) -> None:
    unofficial = set()
    for name, task in ours.items():
        asked = _as_it_turned_out(task)
        row, config = results["results"][name], results["configs"][name]
        if not asked.official:
            unofficial.add(name)
        if asked.notes:
            config["task_alias"] = row["alias"] = f"{row['alias']} ({'; '.join(asked.notes)})"
        # The harness takes our standard errors for metrics, and gives each one of its own.
        for key in [key for key in row if STDERR + STDERR in key]:
            del row[key]
        config["generation_kwargs"] = asked.decoding.gen_kwargs()
        config["metadata"]["signature"] = asked.signature
        config["metadata"]["claimtasks"] = _metadata(task, asked, backend)
        by_filter = dict(zip(_filter_names(task), task.aggregator.records, strict=True))
        finish_samples(
            results.get("samples", {}).get(name, []),
            task,
            by_filter,
            redacted(config["generation_kwargs"]),
        )
    _mark_groups(results, unofficial)
    # The harness copies --model_args into the metadata of every task, and people publish this file.
    for config in results["configs"].values():
        for key in config.keys() & {"metadata", "generation_kwargs"}:
            config[key] = redacted(config[key])
    warn_of_lost_labels(ours)


def _as_it_turned_out(task: ClaimTask) -> Asked:
    """What was asked, with the requests that failed and the settings that a server refused."""
    records = task.aggregator.records[0]
    failed = sum(turn.finish_reason == FAILED for turn in _turns(scored_among(records)))
    refused = {name for turn in _turns(records) for name in turn.refused}
    return replace(task.asked, failed=failed, decoding=task.asked.decoding.without(refused))


def _metadata(task: ClaimTask, asked: Asked, backend: Backend) -> dict[str, Any]:
    records = task.aggregator.records[0]
    turns = _turns(records)
    usage = total_usage(reply for record in records for reply in record.replies)
    question = follow_up_question(task.spec.setting.answers) if asked.follow_up else None
    return {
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
        "filters": _filter_names(task),
        "usage": asdict(usage) if usage else dict.fromkeys(f.name for f in fields(Usage)),
        "follow_up_question": question,
        "served_models": dict(Counter(t.served_model for t in turns if t.served_model)),
        "resumed": sum(turn.resumed for turn in turns),
    }


def _filter_names(task: ClaimTask) -> list[str]:
    return [each["name"] for each in task.config.filter_list or [{"name": "none"}]]


def _turns(records: Sequence[Record]) -> list[Reply]:
    return [turn for record in records for reply in record.replies for turn in reply.turns]


def _mark_groups(results: dict[str, Any], unofficial: set[str]) -> None:
    members = results.get("group_subtasks", {})

    def is_marked(name: str) -> bool:
        return name in unofficial or any(map(is_marked, members.get(name, ())))

    for group in filter(is_marked, members):
        for table in ("results", "groups"):
            if row := results.get(table, {}).get(group):
                row["alias"] = f"{row.get('alias', group)} (partial or custom: see its tasks)"
