"""Checks a task's YAML, so that every key either takes effect or is refused."""

from collections.abc import Iterator, Mapping
from typing import Any

from more_itertools import duplicates_everseen

from lm_eval_claimtasks.core.decoding import LIMIT_NAMES
from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.core.options import is_meant_for_us

_SHOT_KEYS = {"doc_to_text", "doc_to_target", "gen_prefix", "target_delimiter", "fewshot_delimiter"}
_SUPPORTED_KEYS = {
    *("class", "task", "task_alias", "tag", "metadata", "unsafe_code", "metric_list"),
    *("dataset_path", "dataset_name", "dataset_kwargs", "test_split", "process_docs"),
    *("description", "num_fewshot", "fewshot_config", *_SHOT_KEYS),
    *("output_type", "generation_kwargs", "repeats", "filter_list"),
}


def stock_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """The checked config, as it is passed on to the harness's own Task class."""
    what = f"Keys of the task {config.get('task')} that cannot take effect"
    refuse(_type_faults(config), what, "Correct them in its YAML.")
    refuse(_value_faults(config), what, "Remove or correct them in its YAML.")
    # The harness adds --model_args to the metadata, and would write their API keys to the results.
    given = config.get("metadata") or {}
    metadata = {k: v for k, v in given.items() if k == "version" or is_meant_for_us(k)}
    kept = {k: v for k, v in config.items() if k in _SUPPORTED_KEYS - {"class"} and v is not None}
    # The task sets its metrics and decoding itself, after the harness has filled in its defaults.
    return kept | {
        "metadata": metadata,
        "metric_list": [],
        "doc_to_target": "label",
        "generation_kwargs": {"until": []},
        "filter_list": config.get("filter_list") or None,
    }


def _type_faults(config: Mapping[str, Any]) -> Iterator[str]:
    for key in ("generation_kwargs", "fewshot_config", "metadata"):
        if not isinstance(config.get(key) or {}, Mapping):
            yield f"{key}: must be a mapping, as in `{key}: {{name: value}}`"
    filters = config.get("filter_list") or []
    if not (isinstance(filters, list) and all(map(_is_filter, filters))):
        yield "filter_list: must be a list, in which each entry has a name and a filter"


def _is_filter(entry: object) -> bool:
    return isinstance(entry, Mapping) and {"name", "filter"} <= entry.keys()


def _value_faults(config: Mapping[str, Any]) -> Iterator[str]:
    for key, value in config.items():
        if value and key not in _SUPPORTED_KEYS:
            yield f"{key}: not supported; a claim task has its own loading and scoring"
    for key in config.get("fewshot_config") or {}:
        if key not in _SHOT_KEYS:
            yield f"fewshot_config.{key}: not supported; a claim task chooses its own examples"
    if (kind := config.get("output_type", "generate_until")) != "generate_until":
        yield f"output_type: {kind}: must be generate_until, since labels are read from replies"
    if config.get("doc_to_target", "label") not in ("label", "{{label}}", "{{ label }}"):
        yield "doc_to_target: must be `label`; for shots, set fewshot_config.doc_to_target"
    repeats = config.get("repeats", 1)
    if type(repeats) is not int or repeats < 1:
        yield f"repeats: {repeats}: must be a whole number, 1 or more"
    for name in duplicates_everseen(each["name"] for each in config.get("filter_list") or []):
        yield f"filter_list: two are named {name}"


def generation_kwargs(config: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    """The YAML's own, with no stop sequence and the pack's token limit unless it sets them.

    A YAML's `generation_kwargs` replace those that it includes. The harness's defaults would then
    end a reply at its first blank line.
    """
    own = dict(config.get("generation_kwargs") or {})
    own.setdefault("until", [])
    if own.keys().isdisjoint(LIMIT_NAMES):
        own |= {name: value for name, value in usual.items() if name in LIMIT_NAMES}
    return own
