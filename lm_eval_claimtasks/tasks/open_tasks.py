"""What to run in place of a task whose files need someone's permission."""

from collections.abc import Sequence

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.files.web import is_offline
from lm_eval_claimtasks.tasks import catalog
from lm_eval_claimtasks.tasks.loading import load
from lm_eval_claimtasks.tasks.spec import TaskSpec

GENERATED_TASK = "claimsynth_ct"
"""It needs no download at all."""


def nearest_open(specs: Sequence[TaskSpec]) -> list[TaskSpec]:
    """Real tasks that anyone can download, and that a model fit for `specs` can run."""
    every = catalog.expand("claimtasks_open")
    open_splits = {(each.benchmark_name, each.split) for each in every}
    found: dict[str, TaskSpec] = {}
    for spec in specs:
        if spec.benchmark.configured:  # No task can stand in for a user's own claims.
            continue
        same_setting = [
            other
            for other in catalog.tasks().values()
            if (other.benchmark_name, other.split) in open_splits
            and other.benchmark_name == spec.benchmark_name
            and other.setting_name == spec.setting_name
        ]
        others = [each for each in every if spec.setting.images or not each.setting.images]
        found |= {each.name: each for each in same_setting or others}
    order = [each.benchmark_name for each in every]
    return sorted(found.values(), key=lambda t: (order.index(t.benchmark_name), t not in every))


def is_obtainable(spec: TaskSpec, options: Options) -> bool:
    """Whether its claims can be downloaded or, offline, whether all its files are there."""
    try:
        if is_offline():
            load(spec, options)
        else:
            spec.reader(options).split()
    except ClaimTasksError:
        return False
    return True
