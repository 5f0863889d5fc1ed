"""The ChartCheck prompt. All that a chart's claims share comes first, and the claim last."""

from lm_eval_claimtasks.core.claims import IMAGE, Doc

_OPENING = f"""\
{IMAGE}
Check a claim against the chart above. The labels are:
- true: the chart shows that the claim is right.
- false: the chart shows that the claim is wrong."""


def chart(doc: Doc) -> str:
    caption = [f"Caption: {doc['caption']}"] if doc["caption"] else []
    ask = f"Reply with one word, true or false, for this claim.\nClaim: {doc['claim']}"
    return "\n\n".join([_OPENING, *caption, ask])
