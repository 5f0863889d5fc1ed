"""Where a saved reply came from. With the reply's key, this says which model gave it."""

import json
import shlex
from dataclasses import dataclass

from lm_eval_claimtasks.core.options import PREFIX
from lm_eval_claimtasks.harness.results.redaction import cache_place

_BEFORE_WEIGHTS, _AFTER_WEIGHTS = " [weights: ", "]"


@dataclass(frozen=True)
class Origin:
    place: str
    """A server's address, a digest of local weights, or `claimtasks_model_id`. Empty if unknown."""
    weights: str | None = None
    """What the server's model list said of its weights. Version 0.2.0 did not record it."""

    @classmethod
    def parse(cls, text: str) -> "Origin":
        """From a store, or from a `claimtasks_model_id` that names a stored origin."""
        place, _, weights = text.partition(_BEFORE_WEIGHTS)
        return cls(cache_place(place), weights.removesuffix(_AFTER_WEIGHTS) or None)

    def __str__(self) -> str:
        if self.weights is None:
            return self.place
        return f"{self.place}{_BEFORE_WEIGHTS}{self.weights}{_AFTER_WEIGHTS}"

    def as_flag(self) -> str:
        """The `lm_eval` flag that makes a run reuse this origin's replies."""
        return shlex.join(["--metadata", json.dumps({f"{PREFIX}model_id": str(self)})])
