"""A task's YAML, checked: a key takes effect or is refused."""

from collections.abc import Mapping
from typing import Any

from lm_eval_claimtasks.core.decoding import LIMIT_NAMES
from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.core.options import is_meant_for_us

_OF_SHOTS = {"doc_to_text", "doc_to_target", "gen_prefix", "target_delimiter", "fewshot_delimiter"}
_HONOURED = {
    *("class", "task", "task_alias", "tag", "metadata", "unsafe_code", "metric_list"),
    *("dataset_path", "dataset_name", "dataset_kwargs", "test_split", "process_docs"),
    *("description", "num_fewshot", "fewshot_config", *_OF_SHOTS),
    *("output_type", "generation_kwargs", "repeats", "filter_list"),
}
_OWN_WAY = "the task does this itself"


def stock_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """What the harness's own Task class is to see of it."""
    what = f"Keys of the task {config.get('task')} that cannot take effect"
    filters = config.get("filter_list") or []
    misshapen = [
        f"{key}: it is a mapping, as in `{key}: {{name: value}}`"
        for key in ("generation_kwargs", "fewshot_config", "metadata")
        if not isinstance(config.get(key) or {}, Mapping)
    ]
    if not (isinstance(filters, list) and all(map(_is_filter, filters))):
        misshapen.append("filter_list: it is a list, and each entry has a name and a filter")
    refuse(misshapen, what, "Mend them.")
    faults = [f"{k}: {_OWN_WAY}" for k, value in config.items() if k not in _HONOURED and value]
    shots = config.get("fewshot_config") or {}
    faults += [f"fewshot_config.{k}: {_OWN_WAY}" for k in shots if k not in _OF_SHOTS]
    if (kind := config.get("output_type", "generate_until")) != "generate_until":
        faults.append(f"output_type: {kind}: labels are read from replies, so it is generate_until")
    if config.get("doc_to_target", "label") not in ("label", "{{label}}", "{{ label }}"):
        faults.append("doc_to_target: it is `label`; for shots, set fewshot_config.doc_to_target")
    if type(repeats := config.get("repeats", 1)) is not int or repeats < 1:
        faults.append(f"repeats: {repeats}: it is a whole number from 1 up")
    names = [each["name"] for each in filters]
    faults += [f"filter_list: two are named {n}" for n in names if names.count(n) > 1]
    refuse(faults, what, "Mend them.")
    # The rest is --model_args, which the harness would write into the results, keys and all.
    given = config.get("metadata") or {}
    metadata = {k: v for k, v in given.items() if k == "version" or is_meant_for_us(k)}
    kept = {k: v for k, v in config.items() if k in _HONOURED - {"class"} and v is not None}
    return kept | {
        "metadata": metadata,
        "metric_list": [],
        "doc_to_target": "label",
        "generation_kwargs": {"until": []},
        "filter_list": filters or None,
    }


def _is_filter(entry: object) -> bool:
    return isinstance(entry, Mapping) and {"name", "filter"} <= entry.keys()


def generation_kwargs(config: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    """A child's replace its parent's whole, and the harness would then stop at a blank line."""
    own = dict(config.get("generation_kwargs") or {})
    has_limit = own.keys() & LIMIT_NAMES
    limit = {} if has_limit else {k: v for k, v in usual.items() if k in LIMIT_NAMES}
    return own | {"until": own.get("until", [])} | limit
