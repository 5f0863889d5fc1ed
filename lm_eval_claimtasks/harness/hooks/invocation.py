"""What `simple_evaluate` was given and does not pass on to `evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lm_eval.defaults import DEFAULT_OTHER_SEED, DEFAULT_RANDOM_SEED
from lm_eval.utils import simple_parse_args_string

_DEFAULT_SEEDS = {
    "torch_random_seed": DEFAULT_OTHER_SEED,
    "random_seed": DEFAULT_RANDOM_SEED,
    "numpy_random_seed": DEFAULT_OTHER_SEED,
}


def parsed(arguments: str | Mapping[str, Any] | None) -> dict[str, Any]:
    """Arguments such as `--model_args`, given as a mapping or as `name=value,name=value`."""
    if isinstance(arguments, Mapping):
        return dict(arguments)
    return dict(simple_parse_args_string(arguments))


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
        return cls(model_args, _changed_seed(arguments), arguments.get("evaluation_tracker"))


def _changed_seed(arguments: Mapping[str, Any]) -> int | None:
    for name, default in _DEFAULT_SEEDS.items():
        seed: int | None = arguments.get(name)
        if seed not in (None, default):
            return seed
    return None
