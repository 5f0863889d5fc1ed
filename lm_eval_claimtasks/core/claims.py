"""A claim, and a split of claims."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Doc = Mapping[str, Any]
"""A claim as prompt hooks get it."""

IMAGE = "<image>"
"""Marks an image's place in a prompt."""

_FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}


@dataclass(frozen=True, slots=True)
class Claim:
    id: str
    label: str | None
    cluster: str
    """The chart or paper. Claims in one cluster are not independent."""
    text: str = ""
    caption: str = ""
    pair: str | None = None
    facets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What results can be sliced by."""
    images: tuple[Path, ...] = ()
    table: str = ""
    context: str = ""
    reference: tuple[tuple[str, str, str], ...] = ()
    """The chart's gold triplets."""


def half_width(text: str) -> str:
    """With ASCII in place of the full-width digits and letters that East Asian keyboards type."""
    return text.translate(_FULL_WIDTH_TO_ASCII)


def pair_id(value: object) -> str | None:
    """The pair's id, or None if the cell is empty or says "no pair"."""
    text = "" if value is None else half_width(str(value)).strip()
    return None if text.lower() in ("no pair", "") else text


@dataclass(frozen=True)
class Split:
    claims: Sequence[Claim]
    size: int
    """How many claims a whole run evaluates."""
    release: str | None
    """The official release that the claims were recognised as, if any."""
    notes: tuple[str, ...] = ()
    """What a reader of the score must know, such as that the data is generated."""
    setting: str | None = None
    """The name of the setting that fits the claims, where that depends on the data."""
    labels: tuple[str, ...] = ()
    """The labels to offer, where they depend on the data."""
    spellings: Mapping[str, str | None] = field(default_factory=dict)
    """The label for each of the data's own ways to write one. None leaves a row out."""
    remarks: tuple[str, ...] = ()
    """Sentences on how the file was read, shown by `check` and at the start of a run."""

    def is_whole(self, evaluated: int) -> bool:
        return self.release is not None and evaluated == self.size

    def describe(self, evaluated: int) -> list[str]:
        """The notes to show beside a score on this many of the claims."""
        if evaluated < self.size:
            return [*self.notes, f"partial: {evaluated:,} of {self.size:,} claims"]
        return [*self.notes] if self.release else [*self.notes, f"{evaluated:,} claims"]
