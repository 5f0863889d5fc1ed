"""ClimateViz prompts. All that a chart's claims share comes first, and the claim last."""

import json
from collections.abc import Sequence

from lm_eval_claimtasks.benchmarks.climateviz.rows import Chart
from lm_eval_claimtasks.core.claims import IMAGE, Doc

_CHART = f"{IMAGE}\nCheck a claim against the climate chart above."
_TABLE = "Check a claim against the table of a climate chart."
_UNSEEN = "A claim was made about a climate chart that you cannot see. Give its likeliest label."
_LABELS = """\
- support: the evidence shows that the claim is true.
- refute: the evidence shows that the claim is false.
- NEI: there is not enough information to decide."""
_LABEL_ONLY = "Reply with one word, support, refute or NEI, for this claim."
_FACT_FIELDS = """\
A fact has "subject", "relation" and "value". Where they are known, add "subject_type", \
"attribute", "attribute_type", "value_range" (with "min" and "max"), "unit", "time_range", \
"temporal_granularity", "trend", "reference_frame" and "uncertainty"."""
_GRAPH_HEADING, _LABEL_HEADING = "### JSON Extraction:", "### Fact-Checking Label:"
_EXPLAINED = f"""\
First give, as a JSON graph, up to five facts from the chart that bear on the claim. \
{_FACT_FIELDS} Then give the label. Use this layout:

{_GRAPH_HEADING}
{{"title": "...", "type": "...", "source": "...", "facts": [{{"subject": "...", \
"relation": "...", "value": "..."}}]}}

{_LABEL_HEADING}
One word: support, refute or NEI.
"""
_FACTS_IN_A_SHOT = 3


def chart(doc: Doc) -> str:
    """CT and CTT. They are the same up to the table, so one prefix serves both."""
    return _prompt(_CHART if doc["images"] else _UNSEEN, _LABEL_ONLY, doc)


def chart_explained(doc: Doc) -> str:
    if doc["images"]:
        return _prompt(_CHART, _EXPLAINED, doc)
    return _prompt(f"{_UNSEEN} Guess what the chart shows.", _EXPLAINED, doc)


def table(doc: Doc) -> str:
    return _prompt(_TABLE if doc["table"] else _UNSEEN, _LABEL_ONLY, doc)


def claim_only(doc: Doc) -> str:
    return _prompt(_UNSEEN, _LABEL_ONLY, {"claim": doc["claim"]})


def explained_answer(doc: Doc) -> str:
    """A shot's answer: the gold triplets that share most words with its claim, then its label."""
    words = set(doc["claim"].lower().split())
    closest = sorted(doc["reference"], key=lambda t: -len(words & set(" ".join(t).split())))
    keys = ("subject", "relation", "value")
    facts = [dict(zip(keys, triplet, strict=True)) for triplet in closest[:_FACTS_IN_A_SHOT]]
    graph = json.dumps({"title": doc["caption"], "facts": facts}, ensure_ascii=False)
    return f"{_GRAPH_HEADING}\n{graph}\n\n{_LABEL_HEADING}\n{doc['label']}"


def graph_prompt(about: Chart, sentences: Sequence[str]) -> str:
    listed = "\n".join(f"- {sentence}" for sentence in sentences)
    return (
        "Turn the true sentences below about a climate chart into a knowledge graph. Reply with "
        'one JSON object that has "title", "type", "source" and "facts", a list with at least one '
        f"fact for each sentence. {_FACT_FIELDS} Add nothing that the sentences do not say.\n\n"
        f"Caption: {about.caption}\nChart type: {about.type}\nSource: {about.source}\n\n"
        f"Sentences:\n{listed}"
    )


def _prompt(opening: str, answer_format: str, doc: Doc) -> str:
    parts = [f"{opening} The labels are:\n{_LABELS}"]
    if doc.get("caption"):
        parts.append(f"Caption: {doc['caption']}")
    if doc.get("table"):
        parts.append(f"Table extracted from the chart:\n{doc['table']}")
    # Small models forget an answer format that stands before a table.
    return "\n\n".join([*parts, f"{answer_format}\nClaim: {doc['claim']}"])
