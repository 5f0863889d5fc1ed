"""A plain table of claims, a row each, as checked `Claim`s."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from more_itertools import always_iterable, map_reduce

from lm_eval_claimtasks.core.claims import Claim, half_width, pair_id
from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.files.disk import tidy
from lm_eval_claimtasks.files.sheets import as_id, tidy_block
from lm_eval_claimtasks.files.tabular import Cells, NamedRows
from lm_eval_claimtasks.tasks.label_spellings import spelling

Fields = Mapping[str, Any]
"""A row under our names: `claim` and `label`, and any of `image` (a list of names), `caption`,
`table`, `context`, `id`, `pair`, `cluster` and `facets` (a mapping of its other cells)."""
_FIELD_NAMES = frozenset(
    ["claim", "label", "image", "caption", "table", "context", "id", "pair", "cluster", "facets"]
)

_STRING_LITERAL = re.compile(
    r"""(?P<string>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?P<gap>\s+(?=['"]))?"""
)


class NestedObjectError(ValueError):
    """An object with named fields was used as text. Any of its fields may give the label away."""

    def __init__(self) -> None:
        super().__init__("a nested object cannot be used as text")


def to_claims(
    rows: NamedRows, fields: Callable[[Cells], Fields], spellings: Mapping[str, str]
) -> list[Claim]:
    """`fields` may raise ValueError. An image stays a name, for the reader to find."""
    claims, faults = [], []
    copies: Counter[str] = Counter()
    for place, cells in rows.cells.items():
        try:
            claim = _claim(fields(cells), spellings)
        except ValueError as error:
            faults.append(f"{place}: {error}")
            continue
        if not claim.id:  # From the content, so that it survives sorting and filtering of the rows.
            digest = fingerprint([claim.text, claim.caption, _evidence(claim)])[:10]
            copies[digest] += 1
            claim = replace(claim, id=f"{digest}-{copies[digest]}")
        claims.append(claim)
    ids = Counter(claim.id for claim in claims)
    faults += [f"duplicate id {name}, in {count} rows" for name, count in ids.items() if count > 1]
    faults += _pair_faults(claims)
    refuse(faults, f"{rows.source} has faulty rows", "Fix them.")
    return _clustered(claims)


def cell_text(cell: object) -> str:
    """A list gives a line for each item. Raises NestedObjectError for an object."""
    if isinstance(cell, str):
        return tidy(cell.replace("\r\n", "\n"))
    if cell is None or cell != cell:  # pandas writes an empty cell as NaN.
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, list | tuple):
        return "\n".join(map(cell_text, cell))
    if isinstance(cell, Mapping):
        raise NestedObjectError
    return tidy(str(cell))


def table_text(table: object) -> str:
    """Text, or a list of lines or of rows, as text in which empty cells keep their place."""
    if isinstance(table, list | tuple):
        return "\n".join(map(_table_line, table))
    return tidy_block(table) if isinstance(table, str) else cell_text(table)


def _table_line(line: object) -> str:
    if isinstance(line, list | tuple):
        return " | ".join(map(_table_cell, line))
    return line.strip("\r\n") if isinstance(line, str) else cell_text(line)


def _table_cell(cell: object) -> str:
    """Without the line breaks and separators that would move the cells after it."""
    line_break = " " if isinstance(cell, str) else "; "
    return cell_text(cell).replace("\n", line_break).replace(" | ", r" \| ")


def read_literal(text: str) -> Any:
    """A Python literal. NumPy prints `['a' 'b']` without commas, which Python would read as ab."""
    with_commas = _STRING_LITERAL.sub(lambda m: m["string"] + ("," if m["gap"] else ""), text)
    return ast.literal_eval(with_commas)


def listed(cell: object) -> list[Any]:
    """A list as it is, or as JSON or pandas writes one into a CSV cell, without empty items."""
    if isinstance(cell, str) and cell.startswith(("['", '["', "[]")):
        try:
            cell = read_literal(cell)
        except (SyntaxError, ValueError):
            return [cell]
    return [each for each in always_iterable(cell, (str, dict)) if cell_text(each)]


def _claim(row: Fields, spellings: Mapping[str, str]) -> Claim:
    if unknown := row.keys() - _FIELD_NAMES:  # A fault in a reader, which would lose evidence.
        raise TypeError(f"Unknown fields {sorted(unknown)}. A claim has {sorted(_FIELD_NAMES)}.")
    if not (text := cell_text(row["claim"])):
        raise ValueError("the claim is empty")
    written = cell_text(row["label"])
    if not (label := spellings.get(spelling(written))):
        labels = " or ".join(dict.fromkeys(spellings.values()))
        raise ValueError(f"the label {written[:40]!r} is no known spelling of {labels}")
    name = as_id(cell_text(row.get("id")), "id")
    pair, cluster = (as_id(half_width(cell_text(row.get(key))), key) for key in ("pair", "cluster"))
    if "id" in row and not name:
        raise ValueError("the id is empty")
    facets = {
        facet: [cell_text(each) for each in listed(cell)] or ["unknown"]
        for facet, cell in row.get("facets", {}).items()
    }
    return Claim(
        id=name,
        label=label,
        cluster=cluster,
        text=text,
        caption=cell_text(row.get("caption")),
        pair=pair_id(pair),
        facets=facets,
        images=tuple(map(Path, row.get("image", ()))),
        table=table_text(row.get("table")),
        context=tidy_block(row.get("context") or ""),
    )


def _pair_faults(claims: Sequence[Claim]) -> Iterator[str]:
    paired = (claim for claim in claims if claim.pair)
    for pair, labels in map_reduce(paired, lambda c: c.pair, lambda c: c.label).items():
        if len(labels) > 2:
            yield f"pair {pair} has {len(labels)} rows, not two"
        elif len(set(labels)) < len(labels):
            yield f"pair {pair} has the same label twice ({labels[0]}), not two different labels"


def _evidence(claim: Claim) -> list[str]:
    # The folder of an embedded image differs from machine to machine.
    images = [path.name if path.is_absolute() else path.as_posix() for path in claim.images]
    return [*images, claim.table, claim.context]


def _links(claim: Claim) -> list[object]:
    """The claim's evidence and pair. Claims that share any of these are in one cluster."""
    links: list[object] = list(claim.images)
    if not links and (text := claim.table or claim.context):
        links.append(text)
    if claim.pair:
        links.append(("pair", claim.pair))
    return links


def _clustered(claims: Sequence[Claim]) -> list[Claim]:
    """Where no cluster is given, claims that share evidence or a pair make one."""
    if all(claim.cluster for claim in claims):
        return list(claims)
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(claims)))
    first: dict[object, int] = {}
    for index, claim in enumerate(claims):
        for link in _links(claim):
            groups.merge(first.setdefault(link, index), index)
    members = map_reduce(range(len(claims)), groups.__getitem__, claims.__getitem__)
    names = {
        root: min((c.cluster for c in group if c.cluster), default=min(c.id for c in group))
        for root, group in members.items()
    }
    return [replace(c, cluster=c.cluster or names[groups[n]]) for n, c in enumerate(claims)]
