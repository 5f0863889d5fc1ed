"""Find triplets written as `(subject, relation, object)` lines."""

import re

from lm_eval_claimtasks.scoring.triplets.json_graph import MAX_FACT_CHARS, MAX_FACTS

_ASIDE = r"\([^()\n]*+\)"
_PARENTHESIS = re.compile(rf"\(((?:[^()\n]++|{_ASIDE})*+)\)")
_LEAD_IN = re.compile(r"[\n:\[]")
_BULLET = re.compile(r"\W*+(?:\d++[.)]\W*+)?")
_THOUSANDS_COMMA = r"(?<=\d),(?=\d{3}(?!\d))"
_PART = rf"""\s*+("[^"]*+"|'[^']*+'|(?:[^,(]++|{_ASIDE}|{_THOUSANDS_COMMA})++)\s*+"""
_NO_JSON_KEY = r"""(?!.*["']:)"""
_ROW = re.compile(rf"{_NO_JSON_KEY}{_PART},{_PART},(.+)")
_LIST_OF_LABELS = re.compile(r"label[s*]*+:[\s*]*+\Z", re.IGNORECASE)
_NULLS = ("None", "null")


def find_rows(text: str) -> list[list[str | None]]:
    """Parentheses that begin a line or follow a colon or another row; not an aside in prose."""
    rows: list[list[str | None]] = []
    end, follows_row = 0, True
    for found in _PARENTHESIS.finditer(text):
        *earlier, lead = _LEAD_IN.split(text[end : found.start()])
        stands_alone = bool((earlier or follows_row) and _BULLET.fullmatch(lead))
        row = None
        if stands_alone and len(found[1]) <= MAX_FACT_CHARS:
            row = _ROW.fullmatch(found[1])
        if row and not _LIST_OF_LABELS.search(text, end, found.start()):
            rows.append([_unquoted(part.strip()) for part in row.groups()])
            if len(rows) == MAX_FACTS:
                break
        # A number in parentheses, as in "(1) (sea level, rose by, 3 mm)", is a bullet.
        end, follows_row = found.end(), bool(row) or (stands_alone and found[1].isdigit())
    return rows


def _unquoted(part: str) -> str | None:
    if len(part) > 1 and part[0] in "\"'“`" and part[-1] in "\"'”`":
        return part[1:-1]
    return None if part in _NULLS else part
