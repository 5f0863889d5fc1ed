"""Choose each sequence's next token as `generate` would if it had that sequence alone."""

import math
from collections.abc import Sequence
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
import torch
import transformers
from more_itertools import map_reduce

from lm_eval_claimtasks.core.reply import TOP_LOGPROBS
from lm_eval_claimtasks.engines.vlm.jobs import Sampling
from lm_eval_claimtasks.engines.vlm.prompter import Integers
from lm_eval_claimtasks.engines.vlm.sequences import StepLogprobs, TokenSequence

_TOP_K_BLOCK = 128


class Sampler:
    def __init__(self) -> None:
        self._generators: WeakKeyDictionary[TokenSequence, torch.Generator] = WeakKeyDictionary()
        self._seen_ids: WeakKeyDictionary[TokenSequence, Integers] = WeakKeyDictionary()

    def next_tokens(self, sequences: Sequence[TokenSequence], logits: torch.Tensor) -> list[int]:
        """To be called once for each token of a sequence. It also records the logprobs."""
        tokens = self._choose(sequences, logits)
        if any(sequence.job.logprobs for sequence in sequences):
            for sequence, logprobs in zip(sequences, _logprobs(logits, tokens), strict=True):
                if sequence.job.logprobs:
                    sequence.logprobs.append(logprobs)
        return tokens.tolist()

    def _choose(self, sequences: Sequence[TokenSequence], logits: torch.Tensor) -> torch.Tensor:
        all_rules = [sequence.job.rules for sequence in sequences]
        if all(rules.repetition_penalty == 1 and not rules.sampling for rules in all_rules):
            return logits.argmax(-1)
        tokens = torch.empty(len(sequences), dtype=torch.long, device=logits.device)
        rows_by_rules = map_reduce(range(len(sequences)), lambda row: all_rules[row])
        for rules, rows in rows_by_rules.items():
            alike = [sequences[row] for row in rows]
            scores = logits[rows].float()
            if rules.repetition_penalty != 1:
                self._penalise(alike, scores, rules.repetition_penalty)
            if rules.sampling:
                probabilities = _filters(rules.sampling)(None, scores).softmax(-1)
                scores = probabilities / self._noise(alike, probabilities)
            tokens[rows] = scores.argmax(-1)
        return tokens

    def _penalise(
        self, sequences: Sequence[TokenSequence], scores: torch.Tensor, penalty: float
    ) -> None:
        vocabulary = scores.shape[1]
        flat_places = []
        for row, sequence in enumerate(sequences):
            if sequence.generated:
                seen = np.append(self._seen_ids[sequence], sequence.generated[-1])
            else:
                ids = sequence.prompt.ids
                seen = np.unique(ids[ids < vocabulary])
            self._seen_ids[sequence] = seen
            flat_places.append(row * vocabulary + seen)
        places = torch.from_numpy(np.concatenate(flat_places)).to(scores.device)
        before = scores.view(-1)[places]
        scores.view(-1)[places] = torch.where(before < 0, before * penalty, before / penalty)

    def _noise(self, sequences: Sequence[TokenSequence], like: torch.Tensor) -> torch.Tensor:
        """`torch.multinomial` divides by the same noise, but has one generator for all rows."""
        noise = torch.empty_like(like)
        for sequence, row in zip(sequences, noise, strict=True):
            if not sequence.generated:
                generator = torch.Generator(noise.device).manual_seed(sequence.job.seed)
                self._generators[sequence] = generator
            row.exponential_(generator=self._generators[sequence])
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


def _logprobs(logits: torch.Tensor, tokens: torch.Tensor) -> list[StepLogprobs]:
    logprobs = logits.log_softmax(-1, dtype=torch.float32)
    chosen = logprobs.gather(1, tokens[:, None])[:, 0].tolist()
    top, top_ids = _top_k(logprobs, TOP_LOGPROBS)
    rows = zip(chosen, top_ids.cpu().numpy(), top.cpu().numpy(), strict=True)
    return [StepLogprobs(*row) for row in rows]


def _top_k(scores: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """`scores.topk(k)`, but faster: the k best are in the k blocks with the highest maxima."""
    rows, vocabulary = scores.shape
    width = math.gcd(vocabulary, _TOP_K_BLOCK)
    blocks = scores.view(rows, -1, width)
    best_blocks = blocks.amax(-1).topk(min(k, blocks.shape[1])).indices
    offsets = torch.arange(width, device=scores.device)
    candidates = (best_blocks[:, :, None] * width + offsets).flatten(1)
    top = scores.gather(1, candidates).topk(k)
    return top.values, candidates.gather(1, top.indices)
