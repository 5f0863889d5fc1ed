"""One forward pass of the text model: prefill for new sequences, and a decode step for all.

The pass takes a flat list of tokens. First come the prefill tokens: each new sequence's, from the
end of its cached prefix up to its newest token. Then comes the newest token of every sequence.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from lm_eval_claimtasks.engines.vlm.attention import DecodeAttention, PrefillAttention, PrefillSpan
from lm_eval_claimtasks.engines.vlm.cuda_graphs import CudaGraphs
from lm_eval_claimtasks.engines.vlm.kv_cache import SCRATCH_SLOT, KVCache
from lm_eval_claimtasks.engines.vlm.prompter import Integers
from lm_eval_claimtasks.engines.vlm.recurrent import RecurrentCache
from lm_eval_claimtasks.engines.vlm.sequences import CacheEntry
from lm_eval_claimtasks.engines.vlm.text_model import AttentionCall, TextModel, TokenBatch
from lm_eval_claimtasks.engines.vlm.vision import Vision

# The columns of the table of newest tokens, which has a row for each sequence.
_ID, _START, _LENGTH, _POSITIONS = 0, 1, 2, slice(3, None)


class ModelRunner:
    def __init__(
        self, text_model: TextModel, vision: Vision, kv_cache: KVCache, use_graphs: bool
    ) -> None:
        self._text_model = text_model
        self._vision = vision
        self._kv_cache = kv_cache
        self._recurrent = RecurrentCache()
        # Capturing a step runs it more than once, which would advance a recurrent state too far.
        self._use_graphs = use_graphs and not text_model.recurrent_layers
        self._graphs = CudaGraphs(text_model.device)
        self._graphs_cache_size = kv_cache.size

    def logits(
        self, decoding: Sequence[CacheEntry], prefilling: Sequence[CacheEntry]
    ) -> torch.Tensor:
        """[sequence, vocabulary], with the decoding sequences first."""
        newest = np.array([_newest_token(entry) for entry in (*decoding, *prefilling)], np.int64)
        if self._text_model.recurrent_layers:
            self._recurrent.plan(decoding, prefilling)
        if prefilling:
            return self._prefill_and_decode(prefilling, newest)
        if self._use_graphs:
            return self._decode_by_graph(torch.from_numpy(newest))
        return self._decode(self._tensor(newest))

    def _decode(self, newest: torch.Tensor) -> torch.Tensor:
        starts, lengths = newest[:, _START], newest[:, _LENGTH]
        slots = starts + lengths - 1
        attention = DecodeAttention(starts, lengths)

        def attend(call: AttentionCall) -> torch.Tensor:
            return attention(call, self._kv_cache.update(call, slots, None))

        batch = TokenBatch(newest[:, _ID], newest[:, _POSITIONS].T, len(newest))
        return self._text_model.logits(batch, attend, self._recurrent.run)

    def _decode_by_graph(self, newest: torch.Tensor) -> torch.Tensor:
        if self._graphs_cache_size != self._kv_cache.size:
            # The cache has moved, and the graphs hold its old addresses.
            self._graphs = CudaGraphs(self._text_model.device)
            self._graphs_cache_size = self._kv_cache.size
        padding = newest[0].clone()
        padding[_START], padding[_LENGTH] = SCRATCH_SLOT, 1
        return self._graphs.run(self._decode, newest, padding)

    def _prefill_and_decode(
        self, prefilling: Sequence[CacheEntry], newest: Integers
    ) -> torch.Tensor:
        ids, positions, slots, spans = [], [], [], []
        for entry in prefilling:
            sequence, first, end = entry.sequence, entry.prefix_length, entry.sequence.length - 1
            uncached_ids = sequence.content_ids()[first:]
            ids.append(uncached_ids[:-1])
            positions.append(sequence.positions()[:, first:end])
            slots.append(entry.allocation.slots(first, end))
            if first < end:
                lookahead = _rest_of_image(uncached_ids)[:-1]
                spans.append(PrefillSpan(entry.allocation.start, end, lookahead))
        starts, lengths = newest[:, _START], newest[:, _LENGTH]
        batch = TokenBatch(
            ids=self._tensor(np.concatenate([*ids, newest[:, _ID]])),
            positions=self._tensor(np.concatenate([*positions, newest[:, _POSITIONS].T], axis=1)),
            sequences=len(newest),
            image_features=self._image_features(prefilling),
        )
        all_slots = self._tensor(np.concatenate([*slots, starts + lengths - 1]))
        copies = self._tensor(_prefix_copies(prefilling))
        prefill_attention = PrefillAttention(spans)
        decode_attention = DecodeAttention(self._tensor(starts), self._tensor(lengths))

        def attend(call: AttentionCall) -> torch.Tensor:
            cached = self._kv_cache.update(call, all_slots, copies)
            # A layer that stores no keys or values may be run on the newest tokens alone.
            prefill_count = len(call.query) - batch.sequences
            decoded = decode_attention(replace(call, query=call.query[prefill_count:]), cached)
            if not prefill_count:
                return decoded
            prefilled = prefill_attention(replace(call, query=call.query[:prefill_count]), cached)
            return torch.cat([prefilled, decoded])

        return self._text_model.logits(batch, attend, self._recurrent.run)

    def _image_features(self, prefilling: Sequence[CacheEntry]) -> torch.Tensor | None:
        """[level, image token, width], in the order of the pass's tokens."""
        needed = [entry.sequence.prompt.images_from(entry.prefix_length) for entry in prefilling]
        images = [image for of_entry in needed for image, _ in of_entry]
        if not images:
            return None
        features = self._vision.features(images)
        of_prefill, of_newest = [], []
        for entry, of_entry in zip(prefilling, needed, strict=True):
            parts = [features[image][:, cached:] for image, cached in of_entry]
            if entry.sequence.newest_token() < 0:  # The prompt ends with an image.
                of_newest.append(parts[-1][:, -1:])
                parts[-1] = parts[-1][:, :-1]
            of_prefill += parts
        return torch.cat([*of_prefill, *of_newest], dim=1)

    def _tensor(self, values: Integers) -> torch.Tensor:
        return torch.from_numpy(values).to(self._text_model.device)


def _newest_token(entry: CacheEntry) -> list[int]:
    """A row of the table of newest tokens."""
    sequence = entry.sequence
    start = entry.allocation.start
    return [sequence.newest_token(), start, sequence.length, *sequence.newest_position()]


def _rest_of_image(content_ids: Integers) -> Integers:
    """For each token of an image, how many image tokens follow it directly. 0 for text."""
    is_image = content_ids < 0
    places = np.arange(len(content_ids))
    text_places = np.append(places[~is_image], len(places))
    next_text = text_places[np.searchsorted(text_places, places)]
    return np.where(is_image, next_text - places - 1, 0)


def _prefix_copies(prefilling: Sequence[CacheEntry]) -> Integers:
    """Two rows of slots: where each prefix token is copied from, and where to.

    All copies are made at once. So if a prefix's source is being prefilled too, the part that it
    copies itself is taken from where it takes it.
    """
    origins: dict[CacheEntry, Integers] = {}
    sources, targets = [], []
    for entry in prefilling:
        source, length = entry.prefix_source, entry.prefix_length
        if source is None:
            copied = np.empty(0, np.int64)
        elif source in origins:
            copied = origins[source][:length]
        else:
            copied = source.allocation.slots(0, length)
        computed = entry.allocation.slots(length, entry.sequence.length)
        origins[entry] = np.concatenate([copied, computed])
        sources.append(copied)
        targets.append(entry.allocation.slots(0, length))
    return np.stack([np.concatenate(sources), np.concatenate(targets)])
