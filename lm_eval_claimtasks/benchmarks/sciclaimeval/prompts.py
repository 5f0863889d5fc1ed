"""SciClaimEval prompts: evidence, caption, context, instruction, and the claim last."""

from lm_eval_claimtasks.core.claims import IMAGE, Doc

_VERDICT = (
    "Decide whether the {evidence} above supports the claim below, which is from the same "
    "scientific paper. Reason step by step. Then end your reply with one word, Supported or "
    "Refuted, between <ans> and </ans>."
)
_UNSEEN = (
    "The claim below is about a {evidence} from a scientific paper, which you cannot see. Decide "
    "whether the {evidence} is likely to support it. Reason step by step. Then end your reply "
    "with one word, Supported or Refuted, between <ans> and </ans>."
)
_CHOICE = (
    "The two images are versions of one {evidence} from a scientific paper. Only one of them "
    "supports the claim below. Reason step by step. Then end your reply with its name, "
    "evidence_id_1 or evidence_id_2, between <ans> and </ans>."
)


def image(doc: Doc) -> str:
    if not doc["images"]:
        return _prompt("", _UNSEEN, doc)
    return _prompt(f"{IMAGE}\n", _VERDICT, doc)


def table(doc: Doc) -> str:
    if not doc["table"]:
        return _prompt("", _UNSEEN, doc)
    return _prompt(f"Table:\n{doc['table']}\n\n", _VERDICT, doc)


def two_images(doc: Doc) -> str:
    return _prompt(f"evidence_id_1:\n{IMAGE}\nevidence_id_2:\n{IMAGE}\n", _CHOICE, doc)


def answer(doc: Doc) -> str:
    """The gold label as the prompts ask for it, for `claimtasks export --with-labels`."""
    return f"<ans>{doc['label']}</ans>"


def _prompt(evidence: str, instruction: str, doc: Doc) -> str:
    parts = [
        f"{heading}: {doc[field]}"
        for heading, field in (("Caption", "caption"), ("Context from the paper", "context"))
        if doc[field]
    ]
    parts += [instruction.format(evidence=doc["facets"]["evidence"][0]), f"Claim: {doc['claim']}"]
    return evidence + "\n\n".join(parts)
