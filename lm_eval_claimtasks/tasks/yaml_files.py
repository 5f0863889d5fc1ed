"""Task YAMLs as plain mappings, read without the harness."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from more_itertools import always_iterable

from lm_eval_claimtasks.core.errors import ClaimTasksError, log
from lm_eval_claimtasks.files.disk import read_text
from lm_eval_claimtasks.locations import TASK_YAMLS

Config = Mapping[str, Any]

OWN_CLAIMS_YAML = TASK_YAMLS / "own_claims" / "own_claims.yaml"
"""What a user's YAML with the class `OwnClaims` starts from."""


def is_claim_task(config: Config) -> bool:
    """For a YAML whose `!function`s are still text."""
    return "lm_eval_claimtasks." in str(config.get("class")) and "task" in config


def all_configs(include_path: Path | None = None) -> Mapping[str, Config]:
    """By name, the pack's tasks and groups, and the user's, which take precedence."""
    if include_path is None:
        return _pack_configs()
    if not (theirs := configs_in(include_path)):
        raise ClaimTasksError(f"--include_path {include_path} has no YAML of a claim task.")
    return {**_pack_configs(), **theirs}


@cache
def _pack_configs() -> Mapping[str, Config]:
    return configs_in(TASK_YAMLS)


def configs_in(folder: Path) -> dict[str, Config]:
    configs: dict[str, Config] = {}
    for path in sorted(folder.rglob("[!.]*.yaml")):
        try:
            config = _load(path)
        except ClaimTasksError as error:
            # The harness skips it too, and it may not be a claim task.
            log.warning("Skipping a YAML: %s", error)
            continue
        if is_claim_task(config):
            metadata = {**(config.get("metadata") or {}), "config_source": str(path)}
            configs[str(config["task"])] = {**config, "metadata": metadata}
        elif "group" in config:
            configs[str(config["group"])] = config
    return configs


_SafeLoader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


class _Loader(_SafeLoader):  # type: ignore[valid-type, misc]
    """Leaves `!function` as text."""


_Loader.add_constructor("!function", _Loader.construct_scalar)


def _load(path: Path, within: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path.resolve() in within:
        raise ClaimTasksError(f"{path} includes itself.")
    try:
        config = yaml.load(read_text(path), _Loader)
    except yaml.YAMLError as error:
        raise ClaimTasksError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(config, dict):
        return {}
    merged = _load(OWN_CLAIMS_YAML) if str(config.get("class")).endswith(".OwnClaims") else {}
    for name in always_iterable(config.get("include")):
        merged |= _load(path.parent / name, (*within, path.resolve()))
    return {**merged, **config}
