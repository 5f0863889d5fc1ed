"""Run recurrent layers over a forward pass's flat list of tokens, with a state for each sequence.

A prefill is cut into segments at the sequence's checkpoints. Each segment starts from the state
that another ended with, which may belong to another sequence of the same pass. Segments that do
not depend on one another are run as one padded batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from more_itertools import map_reduce

from lm_eval_claimtasks.engines.adapters.delta_net import DeltaNet, LayerState
from lm_eval_claimtasks.engines.vlm.sequences import CacheEntry, Checkpoint

# Segments up to this long share a batch. Longer ones do if they are within a factor of two.
_SHORT_SEGMENT = 64


@dataclass(frozen=True)
class _Segment:
    start: Checkpoint
    end: Checkpoint
    first_token: int
    """Its place in the pass."""
    depth: int
    """How many segments of this pass must be run before it."""

    def __len__(self) -> int:
        return self.end.length - self.start.length


class _SegmentBatch:
    def __init__(self, segments: Sequence[_Segment]) -> None:
        self._segments = segments
        self._lengths = torch.tensor([len(segment) for segment in segments])
        offsets = torch.arange(int(self._lengths.max()))
        self._is_token = offsets < self._lengths[:, None]
        first_tokens = torch.tensor([segment.first_token for segment in segments])
        self._places = torch.where(self._is_token, first_tokens[:, None] + offsets, 0)

    def run(self, layer: DeltaNet, inputs: torch.Tensor, outputs: torch.Tensor) -> None:
        """Fill in the segments' part of `outputs`, and the checkpoints that they end at."""
        places, is_token = self._places, self._is_token
        before = _stack(layer, [segment.start for segment in self._segments])
        padded, after = layer.prefill(inputs[places], self._lengths.to(inputs.device), before)
        outputs[places[is_token]] = padded[is_token]
        for row, segment in enumerate(self._segments):
            segment.end.states[layer.index] = tuple(part[row].clone() for part in after)


class RecurrentCache:
    def __init__(self) -> None:
        self._rows: list[CacheEntry] = []
        self._states: dict[int, LayerState] = {}
        """By layer, with a row for each of `_rows`."""
        self._kept_rows: list[int] | None = None
        """Which rows of the last pass go on in this one. None if they all do."""
        self._batches: list[_SegmentBatch] = []
        self._new_rows: list[Checkpoint] = []
        """Each prefilling sequence's state before its newest token."""

    def plan(self, decoding: Sequence[CacheEntry], prefilling: Sequence[CacheEntry]) -> None:
        """Prepare for a pass whose tokens are laid out as in `model_runner`."""
        row_of = {entry: row for row, entry in enumerate(self._rows)}
        kept_rows = [row_of[entry] for entry in decoding]
        self._kept_rows = kept_rows if len(kept_rows) < len(self._rows) else None
        self._rows = [*decoding, *prefilling]
        self._new_rows = []
        segments = []
        depths: dict[Checkpoint, int] = {}
        first_token = 0
        for entry in prefilling:
            start, *ends = _boundaries(entry)
            for end in ends:
                segment = _Segment(start, end, first_token, depths.get(start, 0))
                segments.append(segment)
                depths[end] = segment.depth + 1
                first_token += len(segment)
                start = end
            self._new_rows.append(start)
        batches = map_reduce(segments, lambda segment: (segment.depth, _size_class(segment)))
        self._batches = [_SegmentBatch(batches[key]) for key in sorted(batches)]

    def run(self, layer: DeltaNet, hidden: torch.Tensor) -> torch.Tensor:
        """From [token, width] to [token, width]."""
        inputs = layer.project(hidden)
        outputs = inputs.new_empty(len(inputs), *layer.output_shape)
        for batch in self._batches:
            batch.run(layer, inputs, outputs)
        newest = slice(-len(self._rows), None)
        state = self._state_of_rows(layer)
        outputs[newest], self._states[layer.index] = layer.decode(inputs[newest], state)
        return layer.gate_and_project(outputs, hidden)

    def _state_of_rows(self, layer: DeltaNet) -> LayerState:
        if layer.index not in self._states:
            return _stack(layer, self._new_rows)
        state = self._states[layer.index]
        if self._kept_rows is not None:
            state = tuple(part[self._kept_rows] for part in state)
        if self._new_rows:
            new = _stack(layer, self._new_rows)
            state = tuple(torch.cat(parts) for parts in zip(state, new, strict=True))
        return state


def _boundaries(entry: CacheEntry) -> list[Checkpoint]:
    """From the end of the cached prefix to just before the newest token."""
    boundaries = [each for each in entry.checkpoints if each.length >= entry.prefix_length]
    if not entry.prefix_length:
        boundaries.insert(0, Checkpoint(0))
    if boundaries[-1].length < entry.sequence.length - 1:
        boundaries.append(Checkpoint(entry.sequence.length - 1))
    return boundaries


def _size_class(segment: _Segment) -> int:
    return ((len(segment) - 1) // _SHORT_SEGMENT).bit_length()


def _stack(layer: DeltaNet, checkpoints: Sequence[Checkpoint]) -> LayerState:
    """A copy of the checkpoints' states, with a row for each."""
    states = [each.states[layer.index] if each.length else layer.zeros() for each in checkpoints]
    return tuple(torch.stack(parts) for parts in zip(*states, strict=True))
