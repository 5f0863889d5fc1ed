"""A plain table of claims, a row each, as checked `Claim`s."""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from more_itertools import always_iterable, map_reduce

from lm_eval_claimtasks.core.answers import Answers, Meaning
from lm_eval_claimtasks.core.claims import Claim, pair_id
from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.files.disk import tidy
from lm_eval_claimtasks.files.sheets import as_id
from lm_eval_claimtasks.files.tabular import Rows

FIELDS = ("claim", "label", "image", "caption", "table", "context", "id", "pair", "cluster")

# No numbers: 0 is "supports" in some data sets and "refutes" in others.
_SPELLINGS = {
    Meaning.SUPPORT: "support supports supported supporting true yes entail entails entailed "
    "entailment",
    Meaning.REFUTE: "refute refutes refuted refuting false no contradict contradicts contradicted "
    "contradiction",
    Meaning.NOT_ENOUGH_INFO: "nei not_enough_info not_enough_information not_enough_evidence "
    "notenoughinfo noinfo no_info insufficient_information insufficient_evidence neutral "
    "unverifiable",
}
USUAL_LABELS = {word: meaning for meaning, words in _SPELLINGS.items() for word in words.split()}

Fields = Mapping[str, Any]
"""A row's cells under the names in `FIELDS`, and under `facets` a mapping of its other cells."""


def to_claims(
    rows: Rows,
    fields: Callable[[Mapping[str, Any]], Fields],
    answers: Answers,
    labels: Mapping[str, Meaning] = USUAL_LABELS,
) -> list[Claim]:
    """`fields` may raise ValueError. An image stays a name, for the reader to find."""
    claims, faults = [], []
    copies: Counter[str] = Counter()
    for place, cells in rows.cells.items():
        try:
            claim = _claim(fields(cells), answers, labels)
        except ValueError as error:
            faults.append(f"{place}: {error}")
            continue
        if not claim.id:  # From the content, so that it survives sorting and filtering of the rows.
            stem = fingerprint([claim.text, claim.caption, _evidence(claim)])[:10]
            copies[stem] += 1
            claim = replace(claim, id=f"{stem}-{copies[stem]}")
        claims.append(claim)
    ids, pairs = Counter(c.id for c in claims), Counter(c.pair for c in claims if c.pair)
    faults += [f"duplicate id {name}, in {n} rows" for name, n in ids.items() if n > 1]
    faults += [f"pair {name} has {n} rows, not two" for name, n in pairs.items() if n > 2]
    refuse(faults, f"{rows.source} has faulty rows", "Mend them.")
    return _clustered(claims)


def cell_text(cell: object) -> str:
    if cell is None or cell != cell:  # pandas writes an empty cell as NaN.
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, list):
        return "\n".join(map(cell_text, cell))
    if isinstance(cell, dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return tidy(str(cell).replace("\r\n", "\n"))


def spelling(label: object) -> str:
    """One form for all the ways to write a label."""
    text = cell_text(label).lower()
    if re.fullmatch(r"[+-]?\d[\d.]*", text):
        return re.sub(r"^\+|\.0+$", "", text)
    # Other signs stay, since they can be all that tells two labels apart.
    words = re.sub(r"^[\"'*]+(?=\w)|(?<=\w)[\"'*.]+$", "", text)
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", "_", words)


def listed(cell: object) -> list[Any]:
    """A list as it is, or as JSON or pandas writes one into a CSV cell."""
    if isinstance(cell, str) and cell.startswith(("['", '["', "[]")):
        try:
            cell = ast.literal_eval(cell)
        except (SyntaxError, ValueError):
            return [cell]
    return [each for each in always_iterable(cell, (str, dict)) if cell_text(each)]


def _claim(row: Fields, answers: Answers, labels: Mapping[str, Meaning]) -> Claim:
    if not (text := cell_text(row["claim"])):
        raise ValueError("the claim is empty")
    meaning = labels.get(spelling(row["label"]))
    if meaning is None or meaning not in answers.meanings:
        raise ValueError(
            f"the label {cell_text(row['label'])[:40]!r} is no known spelling of "
            f"{' or '.join(answers.labels)}"
        )
    name, pair, cluster = (as_id(cell_text(row.get(key)), key) for key in ("id", "pair", "cluster"))
    if "id" in row and not name:
        raise ValueError("the id is empty")
    facets = {
        facet: [cell_text(each) for each in listed(cell)] or ["unknown"]
        for facet, cell in row.get("facets", {}).items()
    }
    return Claim(
        name,
        answers.meanings[meaning],
        cluster,
        text,
        cell_text(row.get("caption")),
        pair_id(pair),
        facets,
        tuple(map(Path, row.get("image", ()))),
        _table_text(row.get("table")),
        cell_text(row.get("context")),
    )


def _table_text(cell: object) -> str:
    if isinstance(cell, list) and all(isinstance(line, list) for line in cell):
        return "\n".join(" | ".join(map(cell_text, line)) for line in cell)
    return cell_text(cell)


def _evidence(claim: Claim) -> list[str]:
    # The folder of an embedded image is the machine's own.
    images = [path.name if path.is_absolute() else path.as_posix() for path in claim.images]
    return [*images, claim.table, claim.context]


def _clustered(claims: Sequence[Claim]) -> list[Claim]:
    """Where no cluster is given, claims that share evidence or a pair make one."""
    if all(claim.cluster for claim in claims):
        return list(claims)
    from scipy.cluster.hierarchy import DisjointSet

    def ties(claim: Claim) -> list[object]:
        evidence = claim.images or ([claim.table or claim.context])
        return [*filter(None, evidence), *([("pair", claim.pair)] if claim.pair else [])]

    groups = DisjointSet(range(len(claims)))
    first: dict[object, int] = {}
    for index, claim in enumerate(claims):
        for tie in ties(claim):
            groups.merge(first.setdefault(tie, index), index)
    members = map_reduce(range(len(claims)), groups.__getitem__, claims.__getitem__)
    names = {
        root: min((c.cluster for c in group if c.cluster), default=min(c.id for c in group))
        for root, group in members.items()
    }
    return [replace(c, cluster=c.cluster or names[groups[n]]) for n, c in enumerate(claims)]
