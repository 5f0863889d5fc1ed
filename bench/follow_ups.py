"""What the follow-up gains on a real model, and how often it contradicts a clear first reply.

Every finished reply is followed up here, the clear ones too.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import lm_eval

from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness import task as task_module
from lm_eval_claimtasks.scoring.labels import read_turn
from lm_eval_claimtasks.tasks.catalog import find_task


def always_in_doubt(reply, answers):
    reading = read_turn(reply, answers)
    return replace(reading, needs_follow_up=reading.needs_follow_up or bool(reading.label))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="hf-multimodal-cached")
    parser.add_argument("--model_args", required=True)
    parser.add_argument("--task", default="scitab")
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--max_gen_toks", type=int, default=128)
    parser.add_argument("--batch_size", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--use_cache")
    parser.add_argument("--replies", type=Path, help="A JSON file to write both turns to.")
    given = parser.parse_args()

    task_module.read_turn = always_in_doubt
    results = lm_eval.simple_evaluate(
        model=given.model,
        model_args=given.model_args,
        tasks=[given.task],
        limit=given.limit,
        batch_size=given.batch_size,
        device=given.device,
        use_cache=given.use_cache,
        apply_chat_template=True,
        gen_kwargs={"max_gen_toks": given.max_gen_toks},
    )
    samples = results["samples"][given.task]
    draws = [s.get("draws", [{**s, "text": s["filtered_resps"][0]}])[0] for s in samples]
    replies = [Reply.from_json(draw) for draw in draws]
    if given.replies:
        given.replies.write_text(json.dumps([reply.as_json() for reply in replies]))

    answers = find_task(given.task).setting.answers
    first = [read_turn(reply, answers).label for reply in replies]
    second = [
        read_turn(reply.follow_up, answers, is_follow_up=True).label if reply.follow_up else None
        for reply in replies
    ]
    turns = list(zip(first, second, strict=True))
    both = [(one, two) for one, two in turns if one and two]
    print(f"Claims: {len(replies)}, of which cut off: {sum(r.cut_off for r in replies)}")
    print(f"With a label from the first reply: {sum(bool(one) for one in first)}")
    print(f"With a label after a follow-up: {sum(bool(one or two) for one, two in turns)}")
    print(f"Clear in both turns: {len(both)}, contradicted: {sum(a != b for a, b in both)}")


if __name__ == "__main__":
    main()
