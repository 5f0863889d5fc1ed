"""The three changes that the pack makes to the harness. None alters a run of other tasks."""

import functools
import inspect
from pathlib import Path
from types import ModuleType
from typing import Any

from lm_eval_claimtasks.locations import TASK_YAMLS

CACHED_MODEL = "hf-multimodal-cached"


def apply(module: ModuleType) -> None:
    {
        "lm_eval.tasks.manager": _add_task_folder,
        "lm_eval.models": _add_cached_model,
        "lm_eval.evaluator": _supervise_evaluation,
    }[module.__name__](module)


def _add_task_folder(manager: Any) -> None:
    stock_init = manager.TaskManager.__init__
    signature = inspect.signature(stock_init)
    if hasattr(manager, "discover_plugin_task_paths"):
        return  # This harness reads our entry point.

    @functools.wraps(stock_init)
    def init(*args: Any, **kwargs: Any) -> None:
        call = signature.bind(*args, **kwargs)
        given = call.arguments.get("include_path")
        theirs = [given] if given and isinstance(given, str | Path) else list(given or ())
        call.arguments["include_path"] = [TASK_YAMLS, *theirs]  # Later folders win.
        stock_init(*call.args, **call.kwargs)
        call.arguments["self"].include_path = given

    manager.TaskManager.__init__ = init


def _add_cached_model(_models: ModuleType) -> None:
    from lm_eval.api.registry import model_registry

    if CACHED_MODEL not in model_registry:
        target = "lm_eval_claimtasks.harness.cached.model:CachedMultimodalLM"
        model_registry.register(CACHED_MODEL, target=target)


def _supervise_evaluation(evaluator: Any) -> None:
    pass
