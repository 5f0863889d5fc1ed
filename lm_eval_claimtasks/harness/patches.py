"""The changes that the pack makes to the harness. None alters a run of other tasks."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import ModuleType, TracebackType
from typing import Any

from lm_eval_claimtasks.errors import ClaimTasksError
from lm_eval_claimtasks.locations import TASK_YAMLS

CACHED_MODEL = "hf-multimodal-cached"

_only_our_tasks = ContextVar("only_our_tasks", default=False)


def apply(module: ModuleType) -> None:
    {
        "lm_eval.tasks.manager": _add_task_folder,
        "lm_eval.models": _add_cached_model,
        "lm_eval.evaluator": _extend_evaluator,
        "lm_eval.config.evaluate_config": _extend_command,
    }[module.__name__](module)


def _add_task_folder(manager: Any) -> None:
    if hasattr(manager, "discover_plugin_task_paths"):
        return  # This harness reads our entry point.
    stock_init = manager.TaskManager.__init__
    signature = inspect.signature(stock_init)
    signature.bind(None, include_path=None, include_defaults=True)  # Fails now on another API.

    @functools.wraps(stock_init)
    def init(*args: Any, **kwargs: Any) -> None:
        call = signature.bind(*args, **kwargs)
        given = call.arguments.get("include_path")
        theirs = list(given) if isinstance(given, list | tuple) else [given] if given else []
        call.arguments["include_path"] = [TASK_YAMLS, *theirs]  # Later folders win.
        if _only_our_tasks.get() and not theirs:
            call.arguments["include_defaults"] = False
        stock_init(*call.args, **call.kwargs)
        call.arguments["self"].include_path = given

    manager.TaskManager.__init__ = init


def _add_cached_model(_models: ModuleType) -> None:
    from lm_eval.api.registry import model_registry

    if CACHED_MODEL not in model_registry:
        target = "lm_eval_claimtasks.harness.cached.model:CachedMultimodalLM"
        model_registry.register(CACHED_MODEL, target=target)


def _extend_evaluator(evaluator: Any) -> None:
    stock_evaluate, stock_simple = evaluator.evaluate, evaluator.simple_evaluate
    signature, simple_signature = map(inspect.signature, (stock_evaluate, stock_simple))

    @functools.wraps(stock_evaluate)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        if not (ours := dict(_our_tasks(call.arguments.get("task_dict")))):
            return stock_evaluate(*args, **kwargs)
        from lm_eval_claimtasks.harness.evaluation import supervise

        lm = call.arguments.pop("lm")
        return supervise(lambda router: stock_evaluate(lm=router, **call.arguments), lm, ours)

    @functools.wraps(stock_simple)
    def simple_evaluate(*args: Any, **kwargs: Any) -> Any:
        tasks = simple_signature.bind(*args, **kwargs).arguments.get("tasks")
        results = _indexing_for(tasks, lambda: stock_simple(*args, **kwargs))
        configs = results["configs"].values() if results else ()
        if any("claimtasks" in (config.get("metadata") or ()) for config in configs):
            from lm_eval_claimtasks.harness.redaction import redacted

            # People publish this file, and the harness has just copied --model_args into it.
            results["config"]["model_args"] = redacted(results["config"]["model_args"])
        return results

    evaluator.evaluate, evaluator.simple_evaluate = evaluate, simple_evaluate


def _extend_command(config: Any) -> None:
    stock_process = config.EvaluatorConfig.process_tasks

    @functools.wraps(stock_process)
    def process_tasks(self: Any, *args: Any, **kwargs: Any) -> Any:
        _shorten_our_errors()
        manager = _indexing_for(self.tasks, lambda: stock_process(self, *args, **kwargs))
        if "completions" not in str(self.model):
            # The harness reads data only after it has loaded the model, which can take minutes.
            manager.load([name for name in self.tasks if str(name) in _our_names()])
        return manager

    config.EvaluatorConfig.process_tasks = process_tasks


def _indexing_for(tasks: object, run: Callable[[], Any]) -> Any:
    """Skip indexing the harness's thousands of YAMLs when a run names none of them."""
    listed = tasks if isinstance(tasks, list) else [tasks]
    names = {name for entry in listed for name in str(entry).split(",")}
    token = _only_our_tasks.set(bool(names) and names <= _our_names())
    try:
        return run()
    finally:
        _only_our_tasks.reset(token)


@functools.cache
def _our_names() -> set[str]:
    """Tasks and groups are named as their files are, and tags as their folders."""
    return {path.stem for path in (*TASK_YAMLS.rglob("*.yaml"), *TASK_YAMLS.glob("[a-z]*/"))}


def _our_tasks(tree: object) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, dict):
        for name, value in tree.items():
            if getattr(value, "IS_CLAIM_TASK", False) is True:
                yield name, value
            yield from _our_tasks(value)


def _shorten_our_errors() -> None:
    """A message written for the user should not come at the end of a traceback."""
    stock_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, ClaimTasksError):
            print(f"Error: {error}", file=sys.stderr)
        else:
            stock_hook(kind, error, trace)

    sys.excepthook = hook
