"""The prompt for any claim: whatever evidence it has, then the instruction, and the claim last."""

from lm_eval_claimtasks.core.claims import IMAGE, Doc

_MEANINGS = {
    "support": "the claim is true",
    "refute": "the claim is false",
    "NEI": "there is not enough information to decide",
}
_HEADINGS = {"caption": "Caption: ", "table": "Table:\n", "context": "Context: "}


def verdict(doc: Doc) -> str:
    texts = [heading + doc[field] for field, heading in _HEADINGS.items() if doc[field]]
    task = "Check a claim against the evidence above" if texts or doc["images"] else "Check a claim"
    labels = "\n".join(map(_label_line, doc["labels"]))
    *others, last = doc["labels"]
    form = "one word" if set(doc["labels"]) <= _MEANINGS.keys() else "the label alone"
    ask = f"Reply with {form}, {', '.join(others)} or {last}, for this claim."
    parts = [*texts, f"{task}. The labels are:\n{labels}", f"{ask}\nClaim: {doc['claim']}"]
    return f"{IMAGE}\n" * len(doc["images"]) + "\n\n".join(parts)


def _label_line(label: str) -> str:
    return f"- {label}: {_MEANINGS[label]}." if label in _MEANINGS else f"- {label}"
