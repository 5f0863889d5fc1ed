"""The class for a user's YAML, which then needs no `include` of the pack's `own_claims.yaml`."""

from typing import Any

from lm_eval_claimtasks.benchmarks.own_claims.prompts import verdict
from lm_eval_claimtasks.harness.task import ClaimTask
from lm_eval_claimtasks.tasks.yaml_files import all_configs


class OwnClaims(ClaimTask):
    def __init__(self, config: dict[str, Any]) -> None:
        defaults = {**all_configs()["own_claims"], "doc_to_text": verdict}
        metadata = {"version": defaults["metadata"]["version"], **(config.get("metadata") or {})}
        super().__init__(defaults | config | {"metadata": metadata})
