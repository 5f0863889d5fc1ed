"""Triplets from a knowledge graph, and the graph from a model's reply."""

import math
import re

from lm_eval_claimtasks.scoring.thinking import drop_thinking
from lm_eval_claimtasks.scoring.triplets.json_graph import (
    FACT_LIST_KEYS,
    MAX_DEPTH,
    RELATION_KEYS,
    SUBJECT_KEYS,
    find_graph,
    without_lone_surrogates,
)
from lm_eval_claimtasks.scoring.triplets.plain_triplets import find_rows

Triplet = tuple[str, str, str]

_TAIL_KEYS = ("value", "object", "tail", "time_range", "attribute")
_UNSET_TEXTS = frozenset({"", "null", "nan", "...", "…"})
_PLACEHOLDER_TRIPLETS = frozenset(
    {
        ("subject", "relation", "object"),
        ("subject", "predicate", "object"),
        ("subject", "relation", "value"),
    }
)
_NUMBER = re.compile(r"[-+]?[\d.,]+")
# A graph that opens the reply, or follows a heading.
_LAID_OUT = re.compile(r"(?:\A|^[#*])[^.{\[(]{0,100}[{\[(]", re.MULTILINE)


def triplet_text(triplet: Triplet) -> str:
    return " | ".join(triplet)


def graph_triplets(graph: object) -> tuple[Triplet, ...]:
    """One triplet for each fact that has a subject, a relation and a tail; repeats are kept."""
    triplets = (_triplet(fact) for fact in _facts(graph))
    return tuple(found for found in triplets if all(found) and found not in _PLACEHOLDER_TRIPLETS)


def reply_graph(reply: str, cut_off: bool = False) -> dict[str, object] | None:
    """The graph in a reply, with every whole fact under "facts"; None if there is no graph."""
    answer = drop_thinking(reply, cut_off)
    if cut_off and answer == reply:
        # The reply may be untagged thinking, where a graph in the middle of prose is a draft.
        laid_out = _LAID_OUT.search(answer)
        answer = answer[laid_out.start() :] if laid_out else ""
    answer = without_lone_surrogates(answer)
    header, found = find_graph(answer)
    facts = _facts(found) or _facts(find_rows(answer))
    if header is None and not facts:
        return None
    return {**(header or {}), "facts": facts}


def reply_triplets(reply: str, cut_off: bool = False) -> tuple[Triplet, ...]:
    return graph_triplets(reply_graph(reply, cut_off))


def _facts(graph: object) -> list[dict[str, object]]:
    if isinstance(graph, dict):
        fields = _lower_keys(graph)
        graph = next((fields[key] for key in FACT_LIST_KEYS if fields.get(key)), None)
    if not isinstance(graph, list | tuple):
        return []
    return [fact for entry in graph if (fact := _fact(entry))]


def _fact(entry: object) -> dict[str, object] | None:
    match entry:
        case dict():
            return _lower_keys(entry)
        # A number in the middle marks a row of data, such as (1990, 2000, 2010).
        case [subject, str(relation), value] if not _NUMBER.fullmatch(relation):
            return {"subject": subject, "relation": relation, "value": value}
    return None


def _lower_keys(fields: dict[object, object]) -> dict[str, object]:
    return {str(key).lower(): value for key, value in fields.items()}


def _triplet(fact: dict[str, object]) -> Triplet:
    def first_set(keys: tuple[str, ...]) -> str:
        values = (_without_unset(fact.get(key)) for key in keys)
        text = next((str(value) for value in values if value is not None), "")
        return without_lone_surrogates(text).strip().lower()

    return first_set(SUBJECT_KEYS), first_set(RELATION_KEYS), first_set(_TAIL_KEYS)


def _without_unset(value: object, depth: int = 0) -> object:
    """`value` less its nulls and blanks at any depth; None if nothing is left. 0 is set."""
    if depth > MAX_DEPTH:
        return None
    match value:
        case str() if value.strip().lower() in _UNSET_TEXTS:
            return None
        case float() if math.isnan(value):
            return None
        case list() | tuple():
            items = (_without_unset(item, depth + 1) for item in value)
            return [item for item in items if item is not None] or None
        case dict():
            pairs = ((key, _without_unset(item, depth + 1)) for key, item in value.items())
            return {key: item for key, item in pairs if item is not None} or None
    return value
