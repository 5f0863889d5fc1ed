"""Choose each reply's next token as `generate` would, had it that reply alone."""

from collections.abc import Sequence
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
import torch
import transformers
from more_itertools import map_reduce

from lm_eval_claimtasks.engines.vlm.drafts import Draft
from lm_eval_claimtasks.engines.vlm.jobs import Sampling
from lm_eval_claimtasks.engines.vlm.prompts import Integers


class Chooser:
    def __init__(self) -> None:
        self._generators: WeakKeyDictionary[Draft, torch.Generator] = WeakKeyDictionary()
        self._seen: WeakKeyDictionary[Draft, Integers] = WeakKeyDictionary()

    def next_tokens(self, drafts: Sequence[Draft], logits: torch.Tensor) -> list[int]:
        """To be asked once for each token of a draft."""
        if all(each.rules.repetition_penalty == 1 and not each.rules.sampling for each in drafts):
            return logits.argmax(-1).tolist()
        scores = logits.float()
        kinds = map_reduce(range(len(drafts)), lambda row: drafts[row].rules)
        tokens = torch.empty(len(drafts), dtype=torch.long, device=scores.device)
        for rules, rows in kinds.items():
            alike, own = [drafts[row] for row in rows], scores[rows]
            if rules.repetition_penalty != 1:
                self._penalise(alike, own, rules.repetition_penalty)
            if rules.sampling:
                own = _filters(rules.sampling)(None, own).softmax(-1) / self._noise(alike, own)
            tokens[rows] = own.argmax(-1)
        return tokens.tolist()

    def _penalise(self, drafts: Sequence[Draft], scores: torch.Tensor, penalty: float) -> None:
        vocabulary = scores.shape[1]
        for draft in drafts:
            if draft.tokens:
                self._seen[draft] = np.append(self._seen[draft], draft.tokens[-1])
            else:
                self._seen[draft] = np.unique(draft.prompt.ids[draft.prompt.ids < vocabulary])
        seen = [self._seen[draft] + row * vocabulary for row, draft in enumerate(drafts)]
        places = torch.from_numpy(np.concatenate(seen)).to(scores.device)
        before = scores.view(-1)[places]
        scores.view(-1)[places] = torch.where(before < 0, before * penalty, before / penalty)

    def _noise(self, drafts: Sequence[Draft], scores: torch.Tensor) -> torch.Tensor:
        """`torch.multinomial` divides by the same noise, but has one generator for all rows."""
        noise = torch.empty_like(scores)
        for draft, row in zip(drafts, noise, strict=True):
            if not draft.tokens:
                seed = draft.prompt.job.seed
                self._generators[draft] = torch.Generator(noise.device).manual_seed(seed)
            row.exponential_(generator=self._generators[draft])
        return noise


@cache
def _filters(sampling: Sampling) -> transformers.LogitsProcessorList:
    in_order = (
        (transformers.TemperatureLogitsWarper, sampling.temperature),
        (transformers.TopKLogitsWarper, sampling.top_k),
        (transformers.TopPLogitsWarper, sampling.top_p),
        (transformers.MinPLogitsWarper, sampling.min_p),
        (transformers.TypicalLogitsWarper, sampling.typical_p),
    )
    return transformers.LogitsProcessorList(
        kind(value) for kind, value in in_order if value is not None
    )
