"""SciTab prompts. All that a table's claims share comes first, and the claim last."""

from lm_eval_claimtasks.core.claims import Doc

_VERDICTS = """\
- supports: the table shows that the claim is true.
- refutes: the table shows that the claim is false."""
_UNDECIDED = "- not enough info: the table does not settle it."


def three_labels(doc: Doc) -> str:
    return _prompt(f"{_VERDICTS}\n{_UNDECIDED}", "supports, refutes or not enough info", doc)


def two_labels(doc: Doc) -> str:
    return _prompt(_VERDICTS, "supports or refutes", doc)


def _prompt(meanings: str, labels: str, doc: Doc) -> str:
    parts = [
        f"Check a claim against a table from a scientific paper. The labels are:\n{meanings}",
        *([f"Caption: {doc['caption']}"] if doc["caption"] else []),
        f"Table:\n{doc['table']}",
        f"Reply with the label alone, {labels}, for this claim.\nClaim: {doc['claim']}",
    ]
    return "\n\n".join(parts)
