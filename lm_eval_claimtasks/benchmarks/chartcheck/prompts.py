"""The ChartCheck prompt. All that a chart's claims share comes first, and the claim last."""

from lm_eval_claimtasks.core.claims import IMAGE, Doc

_OPENING = f"{IMAGE}\nCheck a claim against the chart above."
_UNSEEN = "A claim was made about a chart that you cannot see. Give its likeliest label."
_LABELS = """\
- true: the chart shows that the claim is right.
- false: the chart shows that the claim is wrong."""


def chart(doc: Doc) -> str:
    opening = _OPENING if doc["images"] else _UNSEEN
    parts = [f"{opening} The labels are:\n{_LABELS}"]
    if doc["caption"]:
        parts.append(f"Caption: {doc['caption']}")
    parts.append(f"Reply with one word, true or false, for this claim.\nClaim: {doc['claim']}")
    return "\n\n".join(parts)
