"""Choose the tokens of a padded batch in `generate`, as if each row had been generated alone."""

from collections.abc import Sequence

import torch
from transformers import LogitsProcessorList

from lm_eval_claimtasks.core.reply import TOP_LOGPROBS
from lm_eval_claimtasks.engines.token_logprobs import Logprobs


class RowSampler:
    """`generate` draws all rows from one generator. Here each row has its own."""

    def __init__(self, seeds: Sequence[int], padding: Sequence[int], keeps_logprobs: bool) -> None:
        """Greedy decoding needs no seeds. `padding` counts the pad tokens before each row."""
        self._seeds, self._padding, self._keeps_logprobs = seeds, padding, keeps_logprobs
        self._generators: list[torch.Generator] = []
        self._steps: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []

    def choose(
        self,
        ids: torch.Tensor,
        logits: torch.Tensor,
        processors: LogitsProcessorList,
        do_sample: bool,
    ) -> torch.Tensor:
        scores = processors(self._without_pad_tokens(ids), logits.clone())
        tokens = self._draw(scores) if do_sample else scores.argmax(-1)
        if self._keeps_logprobs:
            logprobs = logits.log_softmax(-1)
            top = logprobs.topk(min(TOP_LOGPROBS, logprobs.shape[1]))
            self._steps.append((logprobs.gather(1, tokens[:, None])[:, 0], top.indices, top.values))
        return tokens

    def logprobs(self) -> list[Logprobs]:
        """Each row's, or an empty list if none were kept."""
        columns = [torch.stack(each, 1).cpu().numpy() for each in zip(*self._steps, strict=True)]
        return [Logprobs(*row) for row in zip(*columns, strict=True)]

    def _without_pad_tokens(self, ids: torch.Tensor) -> torch.Tensor:
        """A repetition penalty would count the pad token, which is often the end token too."""
        ids = ids.clone()
        for row, count in enumerate(self._padding):
            ids[row, :count] = ids[row, count]
        return ids

    def _draw(self, scores: torch.Tensor) -> torch.Tensor:
        if not self._generators:
            self._generators = [torch.Generator(scores.device).manual_seed(s) for s in self._seeds]
        rows = zip(scores.softmax(-1), self._generators, strict=True)
        return torch.cat([torch.multinomial(row, 1, generator=each) for row, each in rows])
