"""One section's claims, with their evidence and every run's answers, for the page's script."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from more_itertools import intersperse

from lm_eval_claimtasks.analysis.reading.runs import Sample
from lm_eval_claimtasks.analysis.report.answer_cards import answer, reply_limit
from lm_eval_claimtasks.analysis.report.summary import Summary
from lm_eval_claimtasks.core.claims import Claim

_Slot = tuple[str, str]
"""A kind of evidence and its title, such as ("image", "Image 2")."""
_Given = dict[tuple[_Slot, str], list[int]]
"""By its slot and its text or digest, the runs that were given a piece of evidence."""


class Listing:
    def __init__(self, summary: Summary) -> None:
        self.files: dict[str, list[Path]] = defaultdict(list)
        """By its digest, the places where each image may be."""
        self.twins: set[tuple[str, str]] = set()
        """The digests of images that may be two versions of one."""
        self._summary = summary
        self._texts: dict[str, int] = {}  # Tables, contexts and prompts repeat; each is kept once.
        by_id = [{s.record.claim.id: s for s in run.samples} for run in summary.runs]
        self._samples = {claim.id: [each[claim.id] for each in by_id] for claim in summary.claims}
        self._given = {name: _given(samples) for name, samples in self._samples.items()}
        self._halves: dict[str | None, list[str]] = defaultdict(list)
        for claim in summary.claims:
            self._halves[claim.pair].append(claim.id)
        self._facets: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for facet, values in summary.facets.items():
            for value, ids in values.items():
                for name in ids:
                    self._facets[name].setdefault(facet, []).append(value)
        self._asked = sum(not run.submission for run in summary.runs)
        self._reply_limit = reply_limit([r for run in summary.runs for r in run.records])
        self._find_files()
        claims = [self._claim(claim) for claim in summary.claims]
        self.data = {
            "runs": summary.names,
            "labels": summary.labels,
            "pairFacet": summary.spec.benchmark.pair_facet,
            "claims": claims,
            "texts": [*self._texts],
        }

    def _find_files(self) -> None:
        for run in self._summary.runs:
            folder = run.options(self._summary.options).data_folder
            named = {
                (_digest(key), name)
                for sample in run.samples
                if sample.record.claim.id in self._samples
                for key, name in zip(sample.image_keys, sample.record.claim.images, strict=False)
            }
            for digest, name in named:
                self.files[digest].append(folder / name)

    def _claim(self, claim: Claim) -> dict[str, Any]:
        samples = self._samples[claim.id]
        evidence = [
            {
                "kind": slot[0],
                "title": slot[1],
                "value": self._index(value),
                "twin": self._index(twin) if (twin := self._twin(claim, slot, value)) else None,
                "runs": runs if len(runs) < self._asked else None,
            }
            for (slot, value), runs in self._given[claim.id].items()
        ]
        return {
            "id": claim.id,
            "text": self._index(claim.text),
            "caption": self._index(claim.caption),
            "label": claim.label,
            "pair": claim.pair,
            "facets": self._index(json.dumps(self._facets[claim.id])),
            "evidence": self._index(json.dumps(evidence)),
            "answers": [
                answer(sample.record, run.spec.setting.answers, self._reply_limit)
                | self._asking(sample)
                for run, sample in zip(self._summary.runs, samples, strict=True)
            ],
        }

    def _twin(self, claim: Claim, slot: _Slot, value: str) -> str | None:
        """The other half's evidence in this slot, or else the other of a claim's two images."""
        if claim.pair and len(halves := self._halves[claim.pair]) == 2:
            others = [v for half in halves for s, v in self._given[half] if s == slot]
        else:
            others = [v for s, v in self._given[claim.id] if s[0] == slot[0] == "image"]
        if len(set(others)) != 2:
            return None
        (twin,) = set(others) - {value}
        if slot[0] == "image":
            self.twins.add((min(value, twin), max(value, twin)))
        return twin

    def _asking(self, sample: Sample) -> dict[str, Any]:
        claim = sample.record.claim
        pieces = [_readable(sample.prompt)]
        for field in filter(None, (claim.context, claim.table, claim.text, claim.caption)):
            pieces = [part for piece in pieces for part in intersperse(field, piece.split(field))]
        sides = [int(side) for key in sample.image_keys if (side := key.partition("@")[2])]
        prompt = [self._index(piece) for piece in pieces if piece]
        return {"prompt": prompt or None, "imageSide": max(sides, default=None)}

    def _index(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))


def _given(samples: Sequence[Sample]) -> _Given:
    given: _Given = defaultdict(list)
    for run, sample in enumerate(samples):
        for piece in _evidence(sample):
            given[piece].append(run)
    return given


def _evidence(sample: Sample) -> Iterator[tuple[_Slot, str]]:
    for number, key in enumerate(sample.image_keys, 1):
        yield ("image", f"Image {number}" if len(sample.image_keys) > 1 else "Image"), _digest(key)
    claim = sample.record.claim
    for kind, text in {"table": claim.table, "context": claim.context}.items():
        if text:
            yield (kind, kind.capitalize()), text


def _digest(image_key: str) -> str:
    return image_key.partition("@")[0]


def _readable(prompt: str) -> str:
    """For a chat API the harness logs the turns as JSON."""
    try:
        turns = [(turn["role"], turn["content"]) for turn in json.loads(prompt)]
    except (ValueError, LookupError, TypeError):
        return prompt
    return "\n\n".join(f"[{role}]\n{content}" for role, content in turns)
