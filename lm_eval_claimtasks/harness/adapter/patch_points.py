"""The functions of lm_eval that the pack wraps, since version 0.4.13 has no plugin interface.

This is loaded while lm_eval is still being imported, so it imports none of it.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Around = Callable[[Callable[..., Any], dict[str, Any]], Any]
"""Runs in a function's place. It gets that function, and the call's arguments by name."""


@dataclass(frozen=True)
class PatchPoint:
    module: str
    class_name: str | None
    name: str
    parameters: tuple[str, ...] = ()
    """Those that the pack reads or sets."""

    def owner(self) -> Any:
        module = sys.modules[self.module]
        return getattr(module, self.class_name) if self.class_name else module

    def wrap(self, around: Around) -> None:
        """Raises, and changes nothing, if the function is not as expected."""
        stock = getattr(self.owner(), self.name)
        signature = inspect.signature(stock)
        if missing := [name for name in self.parameters if name not in signature.parameters]:
            raise TypeError(f"{self.module}: {self.name} does not take {', '.join(missing)}")

        @functools.wraps(stock)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return around(stock, signature.bind(*args, **kwargs).arguments)

        setattr(self.owner(), self.name, wrapper)


MAKE_TASK_MANAGER = PatchPoint(
    "lm_eval.tasks.manager", "TaskManager", "__init__", ("include_path", "include_defaults")
)
EVALUATE = PatchPoint("lm_eval.evaluator", None, "evaluate", ("lm", "task_dict"))
SIMPLE_EVALUATE = PatchPoint(
    "lm_eval.evaluator",
    None,
    "simple_evaluate",
    (
        "model",
        "model_args",
        "tasks",
        "task_manager",
        "metadata",
        "evaluation_tracker",
        "random_seed",
        "numpy_random_seed",
        "torch_random_seed",
    ),
)
RESOLVE_COMMAND_TASKS = PatchPoint(
    "lm_eval.config.evaluate_config", "EvaluatorConfig", "process_tasks"
)
RUN_COMMAND = PatchPoint("lm_eval._cli.harness", "HarnessCLI", "execute")
