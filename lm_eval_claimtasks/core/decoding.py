"""The generation settings, each under one name."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from more_itertools import always_iterable

from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.core.fingerprints import fingerprint

LIMIT_NAMES = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")
DEFAULT_SEED = 1234
_READ = (
    *LIMIT_NAMES,
    "temperature",
    "do_sample",
    "until",
    "seed",
    "stream",
    "logprobs",
    "top_logprobs",
)
_UNSUPPORTED = {
    "n": "for several draws, set `repeats` in the task's YAML",
    "num_return_sequences": "for several draws, set `repeats` in the task's YAML",
    "max_length": "it counts the prompt too; use max_gen_toks",
    "model": "name the model in --model_args",
    "messages": "the task writes the prompt",
    "prompt": "the task writes the prompt",
}


@dataclass(frozen=True)
class Decoding:
    """None leaves a value to the server."""

    limit: int | None
    temperature: float | None = 0.0
    until: tuple[str, ...] = ()
    seed: int = DEFAULT_SEED
    other: Mapping[str, Any] = field(default_factory=dict)
    """What is passed on unread, such as `top_p` or `reasoning_effort`."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """The settings as they were given."""
    chosen: Collection[str] = ()
    """The settings that come from the command or the user's YAML, not the pack's defaults."""
    logprobs: bool = False
    """Whether each reply must come with `Reply.tokens`. Each backend asks in its own way."""
    refused: frozenset[str] = frozenset()
    """Default settings that the server refused. `stream` stands for an unstreamed request."""

    @classmethod
    def read(
        cls, defaults: Mapping[str, Any], chosen: Mapping[str, Any], seed: int = DEFAULT_SEED
    ) -> "Decoding":
        if chosen.keys() & LIMIT_NAMES:  # Under any name, it replaces the default limit.
            defaults = {k: v for k, v in defaults.items() if k not in LIMIT_NAMES}
        given = {**defaults, **chosen}
        other = {k: v for k, v in sorted(given.items()) if k not in _READ and v is not None}
        refuse(
            (f"{k}: {why}" for k, why in _UNSUPPORTED.items() if other.get(k) not in (None, False)),
            "Generation settings that cannot take effect",
            "Remove them.",
        )
        temperature = _number("temperature", given.get("temperature", 0.0), float, 0)
        # A chosen temperature overrides the default `do_sample`.
        sample = chosen.get("do_sample") if "temperature" in chosen else given.get("do_sample")
        if sample is not None and temperature is not None and bool(sample) != (temperature > 0):
            raise ClaimTasksError(
                f"do_sample={sample} and temperature={temperature} contradict each other. "
                "A temperature above 0 samples, and 0 does not: give that alone."
            )
        own_seed = _number("seed", given.get("seed"), int, 0)
        return cls(
            limit=_limit(given),
            temperature=temperature,
            until=tuple(map(str, always_iterable(given.get("until")))),
            seed=seed if own_seed is None else own_seed,
            other=other,
            given=given,
            chosen=frozenset(chosen),
            logprobs=bool(given.get("logprobs") or given.get("top_logprobs")),
        )

    @property
    def is_sampled(self) -> bool:
        return self.temperature != 0

    def without(self, refused: Iterable[str]) -> "Decoding":
        """As it is sent to a server that refuses these defaults."""
        names = self.refused | frozenset(refused)
        return replace(
            self,
            refused=names,
            temperature=None if "temperature" in names else self.temperature,
            limit=None if {"max_tokens", "max_completion_tokens"} <= names else self.limit,
            given={**self.given, "seed": None} if "seed" in names else self.given,
        )

    def leaves_out(self, name: str) -> bool:
        """Whether a setting was given as None, so that it is not sent."""
        return name in self.given and self.given[name] is None

    def seed_for(self, *draw: object) -> int:
        """A seed of its own for each draw, which no draw of another run shares."""
        return int(fingerprint([self.seed, *draw]), 16) % 2**31

    def gen_kwargs(self) -> dict[str, Any]:
        """As the harness's backends read them."""
        return {
            "until": list(self.until),
            "do_sample": self.is_sampled,
            "temperature": self.temperature,
            "max_gen_toks": self.limit,
            **self.other,
        }

    def stated(self) -> dict[str, Any]:
        """The settings that can change a reply, on any backend. Greedy decoding is omitted."""
        temperature = "unset" if self.temperature is None else self.temperature
        seed = "unset" if self.leaves_out("seed") else self.seed
        drawn = {"temperature": temperature, "seed": seed} if self.is_sampled else {}
        until = {"until": list(self.until)} if self.until else {}
        logprobs: dict[str, Any] = {"logprobs": True} if self.logprobs else {}
        if top := self.given.get("top_logprobs"):
            logprobs["top_logprobs"] = top
        return {"max_gen_toks": self.limit or "unset", **drawn, **until, **logprobs, **self.other}


def _limit(given: Mapping[str, Any]) -> int | None:
    limits = {name: limit for name in LIMIT_NAMES if (limit := given.get(name)) is not None}
    values = {_number(name, limit, int, 1) for name, limit in limits.items()}
    if len(values) > 1:
        listed = " and ".join(f"{name}={limit}" for name, limit in limits.items())
        raise ClaimTasksError(f"{listed} are all the token limit. Give one.")
    return next(iter(values), None)


def _number(name: str, value: object, kind: type, least: int) -> Any:
    if value is None:
        return None
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and least <= value < 2**63 and kind(value) == value):  # type: ignore[operator]
        wanted = "whole number" if kind is int else "number"
        raise ClaimTasksError(f"{name} cannot be {value!r}. Give a {wanted} from {least} up.")
    return kind(value)
