"""Refuse, before inference, the settings that a backend would ignore."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lm_eval_claimtasks.core.decoding import LIMIT_NAMES, Decoding
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse

_SAMPLING_FILTERS = ("top_p", "top_k", "min_p")


def refuse_limit_in_model_args(model_args: Mapping[str, Any], decoding: Decoding) -> None:
    limit = model_args.get("max_gen_toks", decoding.limit)
    if limit != decoding.limit:
        raise ClaimTasksError(
            "max_gen_toks in --model_args has no effect on these tasks, which have token "
            f"limits of their own. Give --gen_kwargs max_gen_toks={limit}."
        )


def refuse_too_many_images(task: str, images: int, max_images: int | None) -> None:
    if max_images and images > max_images:
        raise ClaimTasksError(
            f"{task} has {images} images a prompt, and max_images={max_images} would drop some. "
            "Raise it in --model_args."
        )


def local_decoding(decoding: Decoding) -> Decoding:
    """A local model has no server to choose the limit, seed or temperature that is left out."""
    if decoding.limit is None:
        raise ClaimTasksError(
            f"This backend needs a token limit: give a number for {LIMIT_NAMES[0]}."
        )
    if decoding.leaves_out("seed"):
        decoding = replace(decoding, given={**decoding.given, "seed": decoding.seed})
    if decoding.temperature is None:
        decoding = replace(decoding, temperature=1.0 if decoding.given.get("do_sample") else 0.0)
    if not decoding.is_sampled:
        refuse(
            (name for name in _SAMPLING_FILTERS if name in decoding.other),
            "Sampling settings that have no effect at temperature 0",
            "Add a temperature to --gen_kwargs, or take them out.",
        )
    return decoding
