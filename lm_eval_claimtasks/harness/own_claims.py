"""A class for a user's YAML to name, so that it need not hold the path of the pack's."""

from typing import Any

from lm_eval.tasks._yaml_loader import load_yaml

from lm_eval_claimtasks.harness.task import ClaimTask
from lm_eval_claimtasks.tasks.yaml_files import OWN_CLAIMS_YAML


class OwnClaims(ClaimTask):
    def __init__(self, config: dict[str, Any]) -> None:
        defaults = load_yaml(OWN_CLAIMS_YAML)
        metadata = defaults["metadata"] | (config.get("metadata") or {})
        super().__init__(defaults | config | {"metadata": metadata})
