"""The warning of a run in which many claims got no label."""

from collections.abc import Mapping, Sequence

from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.harness.task import ClaimTask
from lm_eval_claimtasks.scoring.records import Record

LOW_PARSE_RATE = 0.9


def warn_of_lost_labels(ours: Mapping[str, ClaimTask]) -> None:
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
