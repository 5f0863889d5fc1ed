"""The `claimtasks_*` keys of `--metadata`."""

import difflib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.locations import cache_folder

PREFIX = "claimtasks_"


def _version(value: object) -> str:
    return "v" + str(value).lower().removeprefix("v")


def _names(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _not_a_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


_Number = Annotated[int, BeforeValidator(_not_a_boolean)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    data: Path | None = None
    claims: Path | None = None
    skip_missing: bool = False
    max_image_side: _Number | None = Field(default=None, ge=16)
    count_failed_as_wrong: bool = False
    model_id: str | None = Field(default=None, min_length=1)
    val_version: Annotated[Literal["v1.0", "v1.1"], BeforeValidator(_version)] = "v1.1"
    context_chars: _Number = Field(default=30_000, ge=1)
    include_unlabelled: bool = False
    bertscore_model: str = "roberta-large"
    skip_metrics: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    follow_up: bool = True
    evidence: Literal["none", "swapped", "reversed"] | None = None
    seed: _Number | None = None
    charts: _Number | None = Field(default=None, ge=1)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, object]) -> "Options":
        """Read our keys alone: the harness mixes all of `--model_args` in, API keys included."""
        known = [PREFIX + name for name in cls.model_fields]
        given = {key: value for key, value in metadata.items() if is_meant_for_us(key)}
        for key in sorted(given.keys() - known):
            (closest,) = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
            raise ClaimTasksError(
                f"Unknown option {key}. Did you mean {closest}? The options: {', '.join(known)}."
            )
        try:
            return cls.model_validate({key.removeprefix(PREFIX): given[key] for key in given})
        except ValidationError as error:
            fault = error.errors()[0]
            raise ClaimTasksError(
                f"Option {PREFIX}{fault['loc'][0]} cannot be {fault['input']!r}: {fault['msg']}."
            ) from None

    @property
    def data_folder(self) -> Path:
        chosen = self.data or os.environ.get("CLAIMTASKS_DATA") or cache_folder() / "data"
        return Path(chosen).expanduser().absolute()


def is_meant_for_us(key: object) -> bool:
    """Also true of a misspelled key such as `claim-tasks_data`, so that it can be refused."""
    letters = re.sub("[^a-z]", "", str(key).lower())
    return letters.startswith("claimtask")


def flag(name: str, value: str = "true") -> str:
    """How to type an option, for error messages."""
    return f"--metadata '{{\"{PREFIX}{name}\": {value}}}'"
