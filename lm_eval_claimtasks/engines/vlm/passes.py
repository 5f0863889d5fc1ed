"""One pass through the text model: a token for each running reply, and all of the new prompts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from lm_eval_claimtasks.engines.vlm.arena import SCRATCH, Arena, Extent
from lm_eval_claimtasks.engines.vlm.attention import NewestTokens, NewSpans, Span
from lm_eval_claimtasks.engines.vlm.cuda_graphs import Graphs
from lm_eval_claimtasks.engines.vlm.decoder import Decoder, Layer
from lm_eval_claimtasks.engines.vlm.drafts import Draft
from lm_eval_claimtasks.engines.vlm.prompts import Integers
from lm_eval_claimtasks.engines.vlm.vision import Vision


@dataclass(eq=False)
class Row:
    draft: Draft
    extent: Extent
    stem: "Row | None" = None
    """Until its prompt is read: the row whose first `shared` tokens it copies."""
    shared: int = 0


class Passes:
    def __init__(self, decoder: Decoder, vision: Vision, arena: Arena, use_graphs: bool) -> None:
        self._decoder = decoder
        self._vision = vision
        self._arena = arena
        self._use_graphs = use_graphs
        self._graphs: dict[int, Graphs] = {}
        """By the arena's size, because a graph holds its addresses."""

    def logits(self, running: Sequence[Row], joining: Sequence[Row]) -> torch.Tensor:
        """What follows each row, the running ones first."""
        newest = np.array([_newest(row) for row in running], np.int64)
        if joining:
            return self._read(newest, joining)
        table, size = torch.from_numpy(newest), self._arena.size
        if not self._use_graphs:
            return self._write(table.to(self._decoder.device))
        self._graphs = {size: self._graphs.get(size) or Graphs(self._decoder.device)}
        padding = torch.tensor([0, SCRATCH, 1, *table[0, 3:].tolist()])
        return self._graphs[size].run(self._write, table, padding)

    def _write(self, newest: torch.Tensor) -> torch.Tensor:
        ids, starts, lengths = newest.T[:3]
        slots, attention = starts + lengths - 1, NewestTokens(starts, lengths)

        def attend(layer: Layer) -> torch.Tensor:
            return attention(layer, self._arena.store(layer, slots, None))

        return self._decoder.logits(self._decoder.embed(ids), newest.T[3:], attend)

    def _read(self, newest: Integers, joining: Sequence[Row]) -> torch.Tensor:
        count = len(newest)
        axes = len(joining[0].draft.prompt.positions)
        columns = newest.reshape(count, 3 + axes).T
        ids, starts, lengths = columns[:3]
        marks = [ids, *(row.draft.marks()[row.shared :] for row in joining)]
        positions = [columns[3:], *(row.draft.positions()[:, row.shared :] for row in joining)]
        own = [row.extent.slots(row.shared, row.draft.length) for row in joining]
        slots = self._tensor(np.concatenate([starts + lengths - 1, *own]))
        copies = self._tensor(_copies(joining, own))
        ends = self._tensor(np.cumsum([1] * count + [len(each) for each in own]) - 1)
        of_running = NewestTokens(self._tensor(starts), self._tensor(lengths))
        of_joining = NewSpans(
            [
                Span(row.extent.start, row.draft.length, row.draft.ahead()[row.shared :])
                for row in joining
            ]
        )

        def attend(layer: Layer) -> torch.Tensor:
            memory = self._arena.store(layer, slots, copies)
            read = of_joining(replace(layer, query=layer.query[count:]), memory)
            if not count:
                return read
            return torch.cat([of_running(replace(layer, query=layer.query[:count]), memory), read])

        places = self._tensor(np.concatenate(positions, axis=1))
        embeddings, extras = self._embed(np.concatenate(marks), joining)
        return self._decoder.logits(embeddings, places, attend, ends, **extras)

    def _embed(self, marks: Integers, rows: Sequence[Row]) -> tuple[torch.Tensor, dict[str, Any]]:
        """The tokens' embeddings, and what else the text model takes of their images."""
        embeddings = self._decoder.embed(self._tensor(marks.clip(min=0)))
        if not (parts := [p for row in rows for p in row.draft.prompt.images_from(row.shared)]):
            return embeddings, {}
        is_image = torch.from_numpy(marks < 0).to(embeddings.device)
        images, skipped = zip(*parts, strict=True)
        features = zip(self._vision.features(images), skipped, strict=True)
        first, *deeper = torch.cat([each[:, skip:] for each, skip in features], 1).to(embeddings)
        embeddings[is_image] = first
        extras = {"visual_pos_masks": is_image[None], "deepstack_visual_embeds": deeper}
        return embeddings, extras if deeper else {}

    def _tensor(self, values: Integers) -> torch.Tensor:
        return torch.from_numpy(values).to(self._decoder.device)


def _newest(row: Row) -> list[int]:
    draft = row.draft
    return [draft.tokens[-1], row.extent.start, draft.length, *draft.newest_position()]


def _copies(joining: Sequence[Row], own: Sequence[Integers]) -> Integers:
    """[from or to, slot]. A stem may be joining too, so follow each token to where it is made."""
    origins: dict[Row, Integers] = {}
    sources = []
    for row, slots in zip(joining, own, strict=True):
        stem = row.stem or row
        copied = (
            origins[stem][: row.shared] if stem in origins else stem.extent.slots(0, row.shared)
        )
        origins[row] = np.concatenate([copied, slots])
        sources.append(copied)
    targets = [row.extent.slots(0, row.shared) for row in joining]
    return np.stack([np.concatenate(sources), np.concatenate(targets)])
