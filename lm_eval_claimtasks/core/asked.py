"""What a run asked: the source of its signature, notes, official status, board and cache keys."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from lm_eval_claimtasks.core.claims import Split
from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.fingerprints import fingerprint

OUTPUT_FORMAT = 3
"""Increase it whenever the format of a run's logged documents or task metadata changes."""

NO_FOLLOW_UP = "no follow-up"
"""The choice to ask each claim once."""


@dataclass(frozen=True)
class Model:
    name: str
    place: str
    """Its server's address, its weights' digest or the user's id for it. Empty if unknown."""
    settings: Mapping[str, Any]
    """What else makes it this model, such as its quantization."""
    image_limits: Mapping[str, Any]
    template: Mapping[str, Any]
    """How its chat template is applied, as in `enable_thinking`."""


@dataclass(frozen=True)
class Data:
    """The scored claims and their evidence."""

    split: Split
    count: int
    labelled: int
    unlabelled: int
    """Claims that are answered only for a submission, and are not scored."""
    rows: str
    images: str | None
    shrunk_to: int | None
    verified: bool
    notes: Sequence[str]
    departures: Sequence[str]


@dataclass(frozen=True)
class Prompts:
    digest: str
    departures: Sequence[str]
    shots: int
    shots_digest: str
    layout: Mapping[str, Any]
    """How the turns are laid out, where that is not the usual chat."""


@dataclass(frozen=True)
class Asked:
    task: str
    version: str
    model: Model
    data: Data
    prompts: Prompts
    decoding: Decoding
    usual_limit: int | None
    labels: Sequence[str] = ()
    follow_up: bool = True
    """Whether a reply that leaves doubt is followed up."""
    repeats: int = 1
    filters: str | None = None
    """A digest of the user's `filter_list`, if there is one."""
    scorers: Mapping[str, str] = field(default_factory=dict)
    failed: int = 0
    """Requests that got no reply and were scored as wrong."""

    @property
    def departures(self) -> list[str]:
        """Each is a way in which this is not the official test."""
        departures = [*self.data.departures, *self.prompts.departures]
        if limits := ", ".join(_said(*limit) for limit in self._image_limits.items()):
            departures.append(f"images resized: {limits}")
        if self.filters:
            departures.append("own filter")
        if self.failed:
            departures.append(f"{self.failed:,} failed requests scored as wrong")
        return departures

    @property
    def official(self) -> bool:
        return self.data.split.is_whole(self.data.labelled) and not self.departures

    @property
    def notes(self) -> list[str]:
        """What is shown beside the task's name."""
        data = self.data
        extra = [f"and {data.unlabelled:,} unlabelled"] if data.unlabelled else []
        return [*data.split.describe(data.labelled), *data.notes, *self.departures, *extra]

    @property
    def choices(self) -> list[str]:
        """Settings that the user may change in an official run. Rankings show them."""
        settings = {**self.prompts.layout, **self.decoding.stated(), **self.model.template}
        if self.decoding.limit == self.usual_limit:
            settings.pop("max_gen_toks")
        choices = [f"{self.prompts.shots}-shot"] if self.prompts.shots else []
        choices += [_said(*each) for each in settings.items()]
        if self.repeats > 1:
            choices.append(f"{self.repeats} draws" if self.filters else f"vote of {self.repeats}")
        if not self.follow_up:
            choices.append(NO_FOLLOW_UP)
        return choices

    @property
    def board(self) -> str:
        """Runs are ranked together only when this is equal."""
        return fingerprint(self._questions)

    @property
    def signature(self) -> str:
        """Two models' scores were earned in the same way when this is equal."""
        prompts = self.prompts
        parts = {
            "version": self.version,
            "release": self.data.split.release or "custom",
            **self._questions,
            "shots": f"{prompts.shots}@{prompts.shots_digest}" if prompts.shots else 0,
            **prompts.layout,
            **self.decoding.stated(),
            **self.model.template,
            "follow_up": self.follow_up,
            "repeats": self.repeats if self.repeats > 1 else None,
            "filters": self.filters,
            **self.scorers,
            "failed": self.failed or None,
        }
        stated = (_said(*part, ":") for part in parts.items() if part[1] is not None)
        return "|".join(part.replace("|", "%7C") for part in [self.task, *stated])

    def reply_key(self, prompt: object, images: Sequence[str], draw: int) -> str:
        """With the model's place, this names one reply. Tasks with equal prompts share it."""
        return fingerprint([self._manner, prompt, images, draw])

    @cached_property
    def _manner(self) -> str:
        model = self.model
        about = model.name, model.settings, self._image_limits, model.template
        # A new seed gets new samples, even from a server that is sent no seed.
        seed = self.decoding.seed if self.decoding.is_sampled else None
        # A reply's probabilities are saved by label.
        labels = self.labels if self.decoding.logprobs else ()
        return fingerprint([*about, self.decoding.stated(), seed, *labels])

    @property
    def _questions(self) -> dict[str, Any]:
        data = self.data
        digests = {"data": data.rows, "images": data.images, "prompt": self.prompts.digest}
        return {"claims": data.count, **digests, **self._image_limits}

    @property
    def _image_limits(self) -> dict[str, Any]:
        ours = {"max_image_side": self.data.shrunk_to} if self.data.shrunk_to else {}
        return {**ours, **self.model.image_limits} if self.data.images else {}


def signature_parts(signature: str) -> dict[str, str]:
    return dict(part.split(":", 1) for part in signature.split("|") if ":" in part)


def _said(name: str, value: object, between: str = " ") -> str:
    return name + between + (value if isinstance(value, str) else json.dumps(value, sort_keys=True))
