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


def parsed(arguments: str | Mapping[str, Any] | None) -> dict[str, Any]:
    return dict(
        arguments if isinstance(arguments, Mapping) else simple_parse_args_string(arguments)
    )


@dataclass(frozen=True)
class Invocation:
    model_args: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    """`--seed`, if it was changed."""
    tracker: Any = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Invocation":
        # The harness does not apply --model_args to a model that the caller has made.
        is_named = isinstance(arguments.get("model", ""), str)
        model_args = parsed(arguments.get("model_args") if is_named else None)
        seeds = (arguments.get(k) for k, usual in _USUAL_SEEDS.items() if arguments.get(k) != usual)
        seed = next((seed for seed in seeds if seed is not None), None)
        return cls(model_args, seed, arguments.get("evaluation_tracker"))
