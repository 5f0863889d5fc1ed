"""What a run's results say beyond the numbers: how whole the data was, and a signature."""

from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval_claimtasks.benchmarks.loading import OUTPUT_FORMAT
from lm_eval_claimtasks.errors import log
from lm_eval_claimtasks.fingerprints import fingerprint
from lm_eval_claimtasks.harness.aggregation import STDERR
from lm_eval_claimtasks.harness.backend import Backend
from lm_eval_claimtasks.harness.task import ClaimTask
from lm_eval_claimtasks.scoring.labels import ends_mid_sentence
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.thinking import stops_while_thinking

LOW_PARSE_RATE = 0.9


def finish_results(
    results: dict[str, Any],
    ours: Mapping[str, ClaimTask],
    backend: Backend,
    failures: Mapping[str, int],
) -> None:
    marked = set()
    for name, task in ours.items():
        labelled = sum(bool(doc["label"]) for doc in task.selected)
        split = task.loaded.split
        caveats = [f"{failures[name]:,} failed requests scored as wrong"] if failures[name] else []
        caveats += ["documents changed by process_docs"] if task.config.process_docs else []
        unlabelled = len(task.selected) - labelled
        notes = [*split.describe(labelled), *task.loaded.notes, *caveats]
        notes += [f"and {unlabelled:,} unlabelled"] if unlabelled else []
        row = results["results"][name]
        if notes:
            marked.add(name)
            row["alias"] = f"{row['alias']} ({'; '.join(notes)})"
            results["configs"][name]["task_alias"] = row["alias"]
        for key in [key for key in row if STDERR * 2 in key]:
            del row[key]
        results["configs"][name]["metadata"]["signature"] = _signature(task, backend)
        results["configs"][name]["metadata"]["claimtasks"] = {
            "format": OUTPUT_FORMAT,
            "model": backend.model_name,
            "benchmark": task.spec.benchmark_name,
            "setting": task.spec.setting_name,
            "split": task.spec.split,
            "metrics": task.spec.metrics,
            "official": split.is_whole(labelled) and not caveats,
            "release": split.release,
            "notes": notes,
            "data_folder": str(task.loaded.folder),
        }
        _finish_samples(results.get("samples", {}).get(name, ()), task)
    _mark_groups(results, marked)
    _warn_of_unparsed(ours, backend)


def _signature(task: ClaimTask, backend: Backend) -> str:
    """Two scores are comparable when their signatures are equal."""
    docs = sorted(task.selected, key=lambda doc: doc["id"])
    options = task.options
    parts = {
        "version": task.VERSION,
        "release": task.loaded.split.release or "custom",
        "claims": len(docs),
        "data": fingerprint(docs),
        "prompt": fingerprint(
            [task.config.description, task.system_instruction, *map(task.unescaped_prompt(), docs)]
        ),
        "shots": f"{len(task.sampler)}@{fingerprint(task.sampler)}" if task.sampler else 0,
        "max_gen_toks": task.config.generation_kwargs.get("max_gen_toks"),
        "max_image_side": options.max_image_side if task.MULTIMODAL else None,
        **(backend.resizing if task.MULTIMODAL else {}),
    }
    if any(metric.startswith("bertscore") for metric in task.spec.metrics):
        parts["bertscore"] = options.bertscore_model
    stated = (f"{key}:{value}" for key, value in parts.items() if value is not None)
    return "|".join([task.spec.name, *stated])


def _finish_samples(samples: Sequence[dict[str, Any]], task: ClaimTask) -> None:
    """Log what is true of each claim, in place of one item repeated for every corpus metric."""
    records = {record.claim.id: record for record in task.aggregator.records}
    claims = {claim.id: claim for claim in task.loaded.claims}
    for sample in samples:
        claim_id = sample["doc"]["id"]
        if claim_id in claims:
            sample["image_files"] = task.loaded.image_names(claims[claim_id])
        if record := records.get(claim_id):
            for key in sample["metrics"]:
                del sample[key]
            scores = {"acc": float(record.correct)} if record.claim.label else {}
            scores |= {"parse_rate": float(record.prediction is not None), **record.overlap}
            sample.update(scores, metrics=list(scores), prediction=record.prediction)


def _mark_groups(results: dict[str, Any], marked: set[str]) -> None:
    members = results.get("group_subtasks", {})

    def is_marked(name: str) -> bool:
        return name in marked or any(map(is_marked, members.get(name, ())))

    for group in filter(is_marked, members):
        for table in ("results", "groups"):
            if row := results.get(table, {}).get(group):
                row["alias"] = f"{row.get('alias', group)} (partial or custom: see its tasks)"


def _warn_of_unparsed(ours: Mapping[str, ClaimTask], backend: Backend) -> None:
    rates: list[str] = []
    unparsed: list[tuple[str, Record]] = []
    for name, task in ours.items():
        records = task.aggregator.records
        missed = [(name, record) for record in records if record.prediction is None]
        if records and (rate := 1 - len(missed) / len(records)) < LOW_PARSE_RATE:
            rates.append(f"{name} {rate:.2f}")
            unparsed += missed
    if rates:
        cause = _likely_cause(unparsed, backend, all(task.used_chat for task in ours.values()))
        log.warning(
            "Low parse_rate (%s); unparsed replies count as wrong. %s", ", ".join(rates), cause
        )


def _likely_cause(unparsed: list[tuple[str, Record]], backend: Backend, used_chat: bool) -> str:
    reported = backend.sender.cut_off if backend.sender else ()
    at_limit = {(request.task_name, request.doc["id"]) for request in reported}
    cut_off = sum(
        (name, record.claim.id) in at_limit
        or stops_while_thinking(record.reply)
        or (ends_mid_sentence(record.reply) and len(record.reply.split()) > 8)
        for name, record in unparsed
    )
    if not used_chat:
        return "No chat template was applied. For a chat model, add --apply_chat_template."
    if 2 * cut_off >= len(unparsed):
        return (
            f"{cut_off:,} of {len(unparsed):,} seem cut off at the token limit. Raise it, as in "
            "--gen_kwargs max_gen_toks=16384."
        )
    return (
        "The model does not seem to follow the answer format: read its replies with "
        "--log_samples. If they are empty or unfinished, raise --gen_kwargs max_gen_toks=N."
    )
