"""What `simple_evaluate` was given and does not pass on to `evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lm_eval.defaults import DEFAULT_OTHER_SEED, DEFAULT_RANDOM_SEED
from lm_eval.utils import simple_parse_args_string

_USUAL_SEEDS = {
    "torch_random_seed": DEFAULT_OTHER_SEED,
    "random_seed": DEFAULT_RANDOM_SEED,
    "numpy_random_seed": DEFAULT_OTHER_SEED,
}


@dataclass(frozen=True)
class Invocation:
    model_args: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    """`--seed`, if it was changed."""
    tracker: Any = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Invocation":
        given = arguments.get("model_args")
        model_args = given if isinstance(given, Mapping) else simple_parse_args_string(given)
        seeds = (arguments.get(k) for k, usual in _USUAL_SEEDS.items() if arguments.get(k) != usual)
        seed = next((seed for seed in seeds if seed is not None), None)
        return cls(dict(model_args), seed, arguments.get("evaluation_tracker"))
