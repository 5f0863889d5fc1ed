"""Find the facts of a JSON graph in free text, in one pass.

Each fact is cut out by its own brackets and parsed alone. So a fact that the token limit cut off
is left out, and a malformed fact does not affect the others.
"""

import json
import re
from collections import deque
from dataclasses import dataclass, field

import json_repair

SUBJECT_KEYS = ("subject", "head")
RELATION_KEYS = ("relation", "predicate", "relationship")
FACT_LIST_KEYS = ("facts", "triplets", "triples")

MAX_FACTS = 1_000
MAX_FACT_CHARS = 4_000
MAX_DEPTH = 16
# json-repair takes more than linear time, most of all on open brackets. These bound what it gets
# from one fact, and from one reply.
MAX_REPAIR_CHARS = 1_500
MAX_REPAIR_BRACKETS = 16
REPAIR_BUDGET_CHARS = 50_000

_OPENER = re.compile(r"(?P<bracket>[{\[])")
# A quote opens a string only where JSON could have one, which keeps apostrophes out of it.
_TOKEN = re.compile(
    r"""(?P<bracket>[][{}])
    | (?<=[{\[,:\n]) [ \t\r]*+ (?:
        ["'“]? (?P<key>\w++) ["'”]? [ \t]*+ :
        | " (?: [^"\\\n]++ | \\.? )*+ (?:"|\Z)
        | ' (?: [^'\\\n]++ | \\.? | (?<=\w)'(?=\w) )*+ (?:'|\Z)
    )""",
    re.VERBOSE,
)
_ROW_START = re.compile(r"""\[\s*+["']""")
# json-repair would read an unquoted 5% or 3 mm as a bare number.
_BARE_QUANTITY = re.compile(
    r"""(?<=["']:) ?([-+]?\d(?:[\d.]|,\d|[eE][-+]?\d)*+ ?[%°a-zA-Z][^,"'\n}\]]*+)(?=[,\n}])"""
)
_OPENER_OF = {"}": "{", "]": "["}


@dataclass(slots=True)
class _Container:
    bracket: str
    start: int
    under: str | None
    """The nearest key above it."""
    in_list: bool
    keys: list[str] = field(default_factory=list)

    def is_fact(self, text: str) -> bool:
        if self.bracket == "[":
            among_facts = self.in_list and (self.under is None or self.under in FACT_LIST_KEYS)
            return among_facts and bool(_ROW_START.match(text, self.start))
        return (
            self._has(SUBJECT_KEYS) and self._has(RELATION_KEYS) and not self._has(FACT_LIST_KEYS)
        )

    def _has(self, keys: tuple[str, ...]) -> bool:
        return any(key in self.keys for key in keys)


def without_lone_surrogates(text: str) -> str:
    """Tokenizers and UTF-8 files both refuse half of a surrogate pair."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def find_graph(text: str) -> tuple[dict[str, object] | None, list[object]]:
    """The first graph's fields ahead of its facts (None without a graph), and all whole facts."""
    header_span, fact_spans = _scan(text)
    parser = _Parser()
    facts = [parser.parse(text[span]) for span in fact_spans[:MAX_FACTS]]
    if header_span is None:
        return None, facts
    header = parser.parse(text[header_span].rstrip().removesuffix(",") + "}")
    return header if isinstance(header, dict) else {}, facts


def _scan(text: str) -> tuple[slice | None, list[slice]]:
    header: slice | None = None
    facts: list[slice] = []
    # Brackets that prose left open are forgotten once the stack is full.
    stack: deque[_Container] = deque(maxlen=MAX_DEPTH)
    position = 0
    while token := (_TOKEN if stack else _OPENER).search(text, position):
        position = token.end()
        bracket = token["bracket"]
        if bracket in _OPENER_OF:
            closed = _close(stack, _OPENER_OF[bracket])
            if closed and closed.is_fact(text):
                # Facts nested in this one are dropped, so that no text is parsed twice.
                while facts and facts[-1].start > closed.start:
                    facts.pop()
                facts.append(slice(closed.start, position))
        elif bracket:
            stack.append(_open(stack, bracket, token.start()))
        elif token["key"] and stack[-1].bracket == "{":
            key = token["key"].lower()
            stack[-1].keys.append(key)
            if header is None and key in FACT_LIST_KEYS:
                header = slice(stack[-1].start, token.start())
    return header, facts


def _open(stack: deque[_Container], bracket: str, start: int) -> _Container:
    if not stack:
        return _Container(bracket, start, None, False)
    parent = stack[-1]
    under = parent.keys[-1] if parent.keys else parent.under
    return _Container(bracket, start, under, parent.bracket == "[")


def _close(stack: deque[_Container], opener: str) -> _Container | None:
    """Pop the innermost container that `opener` began, and whatever was left open inside it."""
    if opener not in [container.bracket for container in stack]:
        return None
    while (closed := stack.pop()).bracket != opener:
        pass
    return closed


class _Parser:
    def __init__(self) -> None:
        self._repair_budget = REPAIR_BUDGET_CHARS

    def parse(self, text: str) -> object:
        """A value that can be saved as strict JSON in UTF-8; None if `text` gives none."""
        if len(text) > MAX_FACT_CHARS:
            return None
        try:
            strict = json.dumps(self._parse_or_repair(text), ensure_ascii=False)
            return json.loads(without_lone_surrogates(strict), parse_constant=lambda _: None)
        except Exception:  # json-repair does not say what it raises, and a reply must not crash.
            return None

    def _parse_or_repair(self, text: str) -> object:
        try:
            return json.loads(text, strict=False)
        except ValueError:
            if len(text) > MAX_REPAIR_CHARS or sum(map(text.count, "{[(")) > MAX_REPAIR_BRACKETS:
                return None
            self._repair_budget -= len(text)
            if self._repair_budget < 0:
                return None
            return json_repair.loads(_BARE_QUANTITY.sub(r' "\1"', text), skip_json_loads=True)
