"""One section's claims, with their evidence and every run's answers, for the page's script."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from more_itertools import intersperse

from lm_eval_claimtasks.analysis.reading.runs import Run, Sample
from lm_eval_claimtasks.analysis.report.answer_cards import answer_card, reply_limit
from lm_eval_claimtasks.analysis.report.summary import Summary
from lm_eval_claimtasks.core.claims import Claim


class _EvidenceItem(NamedTuple):
    kind: str
    title: str
    value: str
    """Its text, or an image's digest."""


class Listing:
    def __init__(self, summary: Summary) -> None:
        self.files: dict[str, set[Path]] = defaultdict(set)
        """By its digest, the places where each image may be."""
        self.twins: set[tuple[str, str]] = set()
        """The digests of images that may be two versions of one."""
        self._summary = summary
        self._texts: dict[str, int] = {}  # Tables, contexts and prompts repeat; each is kept once.
        self._samples = [{s.record.claim.id: s for s in run.samples} for run in summary.runs]
        self._reply_limit = reply_limit([r for run in summary.runs for r in run.records])
        self._evidence = {claim.id: self._evidence_of(claim) for claim in summary.claims}
        self._halves: dict[str | None, list[str]] = defaultdict(list)
        for claim in summary.claims:
            self._halves[claim.pair].append(claim.id)
        self._facets: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for facet, values in summary.facets.items():
            for value, ids in values.items():
                for claim_id in ids:
                    self._facets[claim_id].setdefault(facet, []).append(value)
        self._find_files()

    def as_json(self) -> dict[str, Any]:
        summary = self._summary
        runs = [
            {
                "name": name,
                "followUpQuestion": run.follow_up_question,
                "control": _control(run),
                "submission": run.submission,
            }
            for run, name in zip(summary.runs, summary.names, strict=True)
        ]
        claims = [self._claim(claim) for claim in summary.claims]
        return {
            "runs": runs,
            "labels": summary.labels,
            "pairFacet": summary.spec.benchmark.pair_facet,
            "claims": claims,
            "texts": list(self._texts),
        }

    def _find_files(self) -> None:
        for run in self._summary.runs:
            folder = run.options(self._summary.options).data_folder
            named = {
                (_digest(key), name)
                for sample in run.samples
                if sample.record.claim.id in self._evidence
                for key, name in zip(sample.image_keys, sample.record.claim.images, strict=False)
            }
            for digest, name in named:
                self.files[digest].add(folder / name)

    def _evidence_of(self, claim: Claim) -> dict[_EvidenceItem, list[int] | None]:
        """The claim's own evidence. An item that only some runs got has their numbers."""
        runs = self._summary.runs
        plain = [n for n, run in enumerate(runs) if claim.id in run.by_id and not run.control]
        # A submission does not say what its system got, so it counts only if there is no other run.
        logged = [n for n in plain if not runs[n].submission] or plain
        given_to = defaultdict(list)
        for number in logged:
            for item in _evidence_items(self._samples[number][claim.id]):
                given_to[item].append(number)
        return {item: None if numbers == logged else numbers for item, numbers in given_to.items()}

    def _claim(self, claim: Claim) -> dict[str, Any]:
        evidence = [
            self._item(item, self._twin(claim, item), numbers)
            for item, numbers in self._evidence[claim.id].items()
        ]
        answers = [
            self._answer(claim, run, samples[claim.id]) if claim.id in run.by_id else None
            for run, samples in zip(self._summary.runs, self._samples, strict=True)
        ]
        return {
            "id": claim.id,
            "text": self._index(claim.text),
            "caption": self._index(claim.caption),
            "label": claim.label,
            "pair": claim.pair,
            "facets": self._index(json.dumps(self._facets[claim.id])),
            "evidence": self._index(json.dumps(evidence)),
            "answers": answers,
        }

    def _item(
        self, item: _EvidenceItem, twin: str | None = None, runs: Sequence[int] | None = None
    ) -> dict[str, Any]:
        return {
            "kind": item.kind,
            "title": item.title,
            "value": self._index(item.value),
            "twin": self._index(twin) if twin else None,
            "runs": runs,
        }

    def _twin(self, claim: Claim, item: _EvidenceItem) -> str | None:
        """The other half's version of this item, or else the other of a claim's two images."""
        halves = self._halves[claim.pair]
        if claim.pair and len(halves) == 2:
            both = [other for half in halves for other in self._evidence[half]]
            versions = {other.value for other in both if other.title == item.title}
        elif item.kind == "image":
            versions = {other.value for other in self._evidence[claim.id] if other.kind == "image"}
        else:
            return None
        if len(versions) != 2:
            return None
        (twin,) = versions - {item.value}
        if item.kind == "image":
            self.twins.add((min(item.value, twin), max(item.value, twin)))
        return twin

    def _answer(self, claim: Claim, run: Run, sample: Sample) -> dict[str, Any]:
        answer = answer_card(sample.record, self._reply_limit)
        asked = sample.record.claim
        if sample.prompt:
            answer["prompt"] = [self._index(piece) for piece in _prompt_pieces(sample)]
        if sides := [int(side) for key in sample.image_keys if (side := key.partition("@")[2])]:
            answer["imageSide"] = max(sides)
        if asked.label != claim.label:
            answer["gold"] = asked.label
        if _control(run):
            items = _evidence_items(sample)
            if asked.caption not in ("", claim.caption):
                items.append(_EvidenceItem("caption", "Caption", asked.caption))
            answer["evidence"] = self._index(json.dumps([self._item(item) for item in items]))
        return answer

    def _index(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))


def _control(run: Run) -> str | None:
    """The run's evidence control, if the run logged what its model got under it."""
    return None if run.submission else run.control


def _evidence_items(sample: Sample) -> list[_EvidenceItem]:
    items = []
    for number, key in enumerate(sample.image_keys, 1):
        title = f"Image {number}" if len(sample.image_keys) > 1 else "Image"
        items.append(_EvidenceItem("image", title, _digest(key)))
    claim = sample.record.claim
    if claim.table:
        items.append(_EvidenceItem("table", "Table", claim.table))
    if claim.context:
        items.append(_EvidenceItem("context", "Context", claim.context))
    return items


def _digest(image_key: str) -> str:
    return image_key.partition("@")[0]


def _prompt_pieces(sample: Sample) -> list[str]:
    """The prompt, cut around the claim's own texts. The page then stores each piece once."""
    claim = sample.record.claim
    pieces = [_readable(sample.prompt)]
    for text in (claim.context, claim.table, claim.text, claim.caption):
        if text:
            pieces = [part for piece in pieces for part in intersperse(text, piece.split(text))]
    return [piece for piece in pieces if piece]


def _readable(prompt: str) -> str:
    """For a chat API the harness logs the turns as JSON."""
    try:
        turns = [(turn["role"], turn["content"]) for turn in json.loads(prompt)]
    except (ValueError, LookupError, TypeError):
        return prompt
    return "\n\n".join(f"[{role}]\n{content}" for role, content in turns)
