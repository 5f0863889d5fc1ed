"""How the label rules treat other projects' published replies, given clones of those projects."""

import argparse
import json
import random
import re
from collections import Counter
from pathlib import Path

from lm_eval_claimtasks.benchmarks.verdicts import verdicts
from lm_eval_claimtasks.scoring.labels import read_label

# The ending that FinDVer's prompt asks for.
THEREFORE = re.compile(
    r"(Therefore, the (?:claim|statement) is )\W{0,3}(entailed|refuted)\W{0,4}\Z"
)


def findver(clone):
    files = sorted(clone.glob("outputs/testmini_outputs/*/processed_cot_outputs/*.json"))
    rows = [row for file in files for row in json.loads(file.read_text())]
    return [row["output"][0].strip() for row in rows]


def tabfact(clone):
    files = sorted(clone.glob("result/*/chatgpt/*.tsv"))
    return [line.partition("\t")[2] for file in files for line in file.read_text().splitlines()]


def tablecot(clone):
    lines = (clone / "tabfact/outputs/response_complex_merged.json").read_text().splitlines()
    return [row["response"] for row in map(json.loads, lines) if "response" in row]


def report(name, replies, answers, shown):
    readings = [read_label(reply, answers) for reply in replies]
    outcomes = Counter(reading.rule or "follow-up" for reading in readings)
    share = outcomes["follow-up"] / len(replies)
    print(f"{name}: {len(replies):,} replies, {share:.1%} followed up: {dict(outcomes)}")
    read = [
        (reading.label, r) for reading, r in zip(readings, replies, strict=True) if reading.label
    ]
    for label, reply in random.Random(0).sample(read, min(shown, len(read))):
        print(f"  {label}: {reply!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("findver", "tabfact", "tablecot"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--show", type=int, default=0, help="Print this many replies with labels.")
    given = parser.parse_args()

    replies = findver(given.findver)
    report("FinDVer", replies, verdicts("entailed", "refuted"), given.show)
    tagged = [THEREFORE.sub(r"\1<ans>\2</ans>.", r) for r in replies if THEREFORE.search(r)]
    answers = verdicts("entailed", "refuted", marker="<ans>")
    report("FinDVer, in its asked-for format, with our tags", tagged, answers, given.show)

    replies, answers = tabfact(given.tabfact), verdicts("supported", "refuted")
    report("LLM-on-tabfact", replies, answers, given.show)
    opening = [reply for reply in replies if re.match(r"(Supported|Refuted)\b", reply)]
    report("  the label alone", [r for r in opening if " " not in r.strip()], answers, 0)
    report("  the label, then reasons", [r for r in opening if " " in r.strip()], answers, 0)
    report("TableCoT", tablecot(given.tablecot), verdicts("true", "false"), given.show)


if __name__ == "__main__":
    main()
