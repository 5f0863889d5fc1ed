"""The simulated papers in SciClaimEval's layout."""

import json
from collections.abc import Iterator
from typing import Any

from lm_eval_claimtasks.benchmarks.claimsynth.draws import Draws
from lm_eval_claimtasks.benchmarks.claimsynth.papers import SimulatedPair, SimulatedPaper
from lm_eval_claimtasks.benchmarks.claimsynth.pictures import GeneratedFile
from lm_eval_claimtasks.core.fingerprints import fingerprint

DATA = "sciclaimeval/data"
LABELS = ("Supported", "Refuted")
POSITIONS = ("evidence_id_1", "evidence_id_2")
USE_CONTEXT = ("no", "yes", "other sources")
NO_PAIR = "no pair"
PAIRS_PER_PAPER = 3
QUESTION = "Does evidence_id_1 or evidence_id_2 support the claim?"
LICENCE = {
    "license_name": "CC0 1.0",
    "license_url": "https://creativecommons.org/publicdomain/zero/1.0/",
}
HIDDEN_IN_TEST = ("label", "operation", "detail_others", "claim_id_pair")
SAMPLE_FIELDS = ("label", "evi_type", "domain", "operation", "paper_id", "use_context")

JsonRecord = dict[str, str]


def pair_files(test_charts: int, seed: int) -> Iterator[GeneratedFile]:
    # Six pairs are the fewest that hold both evidence types with each use of context.
    dev = _SimulatedSplit("dev", max(9, test_charts * 2 // 5), seed)
    test = _SimulatedSplit("test", max(6, test_charts * 2 // 25), seed)
    for split in (dev, test):
        yield from split.files
    yield f"{DATA}/dev_task1_release.json", _json(dev.claims)
    yield f"{DATA}/dev_task2_release.json", _json(dev.choices)
    yield f"{DATA}/test_task1_release.json", _json(_without(test.claims, *HIDDEN_IN_TEST))
    yield (
        f"{DATA}/test_task2_release.json",
        _json(_without(test.choices, *HIDDEN_IN_TEST, "paper_id")),
    )
    tasks = {
        "1": _published(test.claims, "claim_id", LABELS),
        "2": _published(test.choices, "sample_id", POSITIONS),
    }
    yield "sciclaimeval/complete_run_results.json", _json({"schema_version": 1, "tasks": tasks})


class _SimulatedSplit:
    """One split's rows for subtask 1 (`claims`) and subtask 2 (`choices`), and their files."""

    def __init__(self, name: str, pairs: int, seed: int) -> None:
        self._name = name
        # Claims of another seed or size never go by the same ids.
        self._prefix = f"synth{fingerprint([seed, pairs])[:6]}_{'val' if name == 'dev' else name}"
        self.files: list[GeneratedFile] = []
        self.claims: list[JsonRecord] = []
        self.choices: list[JsonRecord] = []
        draws, unpaired = Draws(seed, "order", name), 2 * max(1, pairs // 50)
        self._numbers = draws.shuffled(range(1, 2 * pairs + unpaired + 1))
        orders: list[tuple[str, ...]]
        orders = draws.shuffled(LABELS[::-1] if n % 2 else LABELS for n in range(pairs))
        orders += draws.shuffled((LABELS[n % 2],) for n in range(unpaired))
        for start in range(0, len(orders), PAIRS_PER_PAPER):
            number = start // PAIRS_PER_PAPER
            paper = SimulatedPaper(Draws(seed, "paper", name, number))
            paper_id = f"{self._prefix}.{number + 1:04}"
            paper_path = f"papers/{name}/{paper.domain}_{paper_id}.json"
            self.files.append((f"{DATA}/{paper_path}", _json(paper.text())))
            about = {"paper_id": paper_id, "domain": paper.domain, "paper_path": paper_path}
            for index, labels in enumerate(orders[start : start + PAIRS_PER_PAPER], start):
                pair = paper.next_pair(is_table=index % 2 == 0)
                self._add(pair, index, labels, about, ("tex", "html")[number % 2])
        self.claims.sort(key=lambda row: row["claim_id"])

    def _add(
        self,
        pair: SimulatedPair,
        index: int,
        labels: tuple[str, ...],
        paper: JsonRecord,
        markup: str,
    ) -> None:
        shared = paper | {
            "claim": pair.claim,
            "caption": pair.caption,
            "context": pair.context,
            "evi_type": "table" if pair.evidence["Supported"].is_table else "figure",
            "use_context": USE_CONTEXT[index % len(USE_CONTEXT)],
            "operation": pair.operation,
            "detail_others": "",
            **LICENCE,
        }
        pair_id = f"{index + 1:04}" if len(labels) == 2 else NO_PAIR
        halves = [self._evidence(pair, label, markup) for label in labels]
        self.claims += [half | shared | {"claim_id_pair": pair_id} for half in halves]
        if pair_id != NO_PAIR:
            choice = {"sample_id": f"{self._prefix}_{pair_id}", "question": QUESTION}
            choice |= {at: half["evi_path"] for at, half in zip(POSITIONS, halves, strict=True)}
            self.choices.append(choice | {"label": POSITIONS[labels.index("Supported")]} | shared)

    def _evidence(self, pair: SimulatedPair, label: str, markup: str) -> JsonRecord:
        results = pair.evidence[label]
        kind, folder = ("tab", "tables_png") if results.is_table else ("fig", "figures")
        claim_id = f"{self._prefix}_{kind}_{self._numbers.pop():05}"
        stem = f"{self._name}/{claim_id}"
        row = {"claim_id": claim_id, "label": label, "evi_path": f"{folder}/{stem}.png"}
        self.files.append((f"{DATA}/{row['evi_path']}", pair.picture(label)))
        if results.is_table:
            header, *body = results.rows()
            row["evi_path_original"] = f"tables/{stem}.{markup}"
            source = _latex(header, body) if markup == "tex" else _html(header, body)
            table = {
                "table_caption": pair.caption,
                "table_column_names": header,
                "table_content_values": body,
            }
            self.files.append((f"{DATA}/{row['evi_path_original']}", source))
            self.files.append((f"{DATA}/tables_json/{stem}.json", _json(table)))
        return row


def _latex(header: list[str], body: list[list[str]]) -> str:
    head, *rows = (" & ".join(row) + r" \\" for row in (header, *body))
    begin = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    lines = [begin, r"\toprule", head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _html(header: list[str], body: list[list[str]]) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>\n"

    return f"<table>\n{line('th', header)}{''.join(line('td', row) for row in body)}</table>\n"


def _published(rows: list[JsonRecord], id_field: str, labels: tuple[str, str]) -> dict[str, Any]:
    samples = []
    for row in rows:
        sample = {"id": row[id_field]} | {field: row[field] for field in SAMPLE_FIELDS}
        if "claim_id_pair" in row:
            sample["pair"] = row["claim_id_pair"]
        samples.append(sample)
    return {"id_field": id_field, "labels": labels, "samples": samples, "runs": []}


def _without(rows: list[JsonRecord], *fields: str) -> list[JsonRecord]:
    return [{key: value for key, value in row.items() if key not in fields} for row in rows]


def _json(value: object) -> str:
    return json.dumps(value, indent=1)
