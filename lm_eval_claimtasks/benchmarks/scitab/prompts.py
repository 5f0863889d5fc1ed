"""SciTab prompts. All that a table's claims share comes first, and the claim last."""

from lm_eval_claimtasks.core.claims import Doc

_OPENING = "Check a claim against a table from a scientific paper."
_UNSEEN = (
    "A claim was made about a table from a scientific paper, which you cannot see. "
    "Give its likeliest label."
)
_VERDICTS = """\
- supports: the table shows that the claim is true.
- refutes: the table shows that the claim is false."""
_UNDECIDED = "- not enough info: the table does not settle it."


def three_labels(doc: Doc) -> str:
    return _prompt(f"{_VERDICTS}\n{_UNDECIDED}", "supports, refutes or not enough info", doc)


def two_labels(doc: Doc) -> str:
    return _prompt(_VERDICTS, "supports or refutes", doc)


def _prompt(meanings: str, labels: str, doc: Doc) -> str:
    opening = _OPENING if doc["table"] else _UNSEEN
    parts = [f"{opening} The labels are:\n{meanings}"]
    if doc["caption"]:
        parts.append(f"Caption: {doc['caption']}")
    if doc["table"]:
        parts.append(f"Table:\n{doc['table']}")
    parts.append(f"Reply with the label alone, {labels}, for this claim.\nClaim: {doc['claim']}")
    return "\n\n".join(parts)
