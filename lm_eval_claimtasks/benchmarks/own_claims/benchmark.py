"""The settings for a user's own claims. Their labels depend on the data."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.benchmarks.own_claims.claim_source import ClaimSource
from lm_eval_claimtasks.benchmarks.own_claims.label_map import (
    SETTINGS,
    LabelMap,
    answers_for_labels,
)
from lm_eval_claimtasks.benchmarks.own_claims.own_reader import OwnReader
from lm_eval_claimtasks.core.benchmarks import Benchmark
from lm_eval_claimtasks.core.readers import OpenReader


def _configured(dataset_kwargs: Mapping[str, Any], yaml_folder: Path) -> OpenReader:
    return partial(OwnReader, ClaimSource.from_yaml(dataset_kwargs, yaml_folder), yaml_folder)


def _spellings_in(dataset_kwargs: Mapping[str, Any]) -> Mapping[str, str | None]:
    return LabelMap.from_yaml(dataset_kwargs.get("labels", {})).mapped


BENCHMARK = Benchmark(
    SETTINGS,
    ("test",),
    partial(OwnReader, ClaimSource(), None),
    main_tasks=("own_claims",),
    audited={"own_claims": "own_claims"},
    configured=_configured,
    answers_for=answers_for_labels,
    spellings_in=_spellings_in,
)
