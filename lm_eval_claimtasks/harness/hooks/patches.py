"""The changes that the pack makes to the harness. None alters a run of other tasks."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from contextvars import ContextVar
from types import ModuleType
from typing import Any, TypeVar

from lm_eval_claimtasks.core.errors import ClaimTasksError, Stopped
from lm_eval_claimtasks.locations import TASK_YAMLS

CACHED_MODEL = "hf-multimodal-cached"

_only_our_tasks = ContextVar("only_our_tasks", default=False)
_simple_arguments: ContextVar[dict[str, Any] | None] = ContextVar("simple_arguments", default=None)
_command_end: ContextVar[ExitStack | None] = ContextVar("command_end", default=None)

Value = TypeVar("Value")


def apply(module: ModuleType) -> None:
    {
        "lm_eval.tasks.manager": _add_task_folder,
        "lm_eval.models": _add_cached_model,
        "lm_eval.evaluator": _extend_evaluator,
        "lm_eval.config.evaluate_config": _extend_config,
        "lm_eval._cli.harness": _extend_command,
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
        target = "lm_eval_claimtasks.harness.backends.cached.model:CachedMultimodalLM"
        model_registry.register(CACHED_MODEL, target=target)


def _extend_evaluator(evaluator: Any) -> None:
    stock_evaluate, stock_simple = evaluator.evaluate, evaluator.simple_evaluate
    signature, simple_signature = map(inspect.signature, (stock_evaluate, stock_simple))

    @functools.wraps(stock_evaluate)
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments
        if not (ours := dict(_our_tasks(arguments.get("task_dict")))):
            return stock_evaluate(*args, **kwargs)
        from lm_eval_claimtasks.harness.hooks.evaluation import supervise
        from lm_eval_claimtasks.harness.hooks.invocation import Invocation

        lm, invocation = arguments.pop("lm"), Invocation.of(_simple_arguments.get() or {})
        with ExitStack() as on_return:
            command_end = _command_end.get()
            return supervise(
                lambda router: stock_evaluate(lm=router, **arguments),
                *(lm, ours, invocation, command_end or on_return),
                saves_files=command_end is not None,
            )

    @functools.wraps(stock_simple)
    def simple_evaluate(*args: Any, **kwargs: Any) -> Any:
        from lm_eval_claimtasks.harness.hooks.preparation import prepared

        given = simple_signature.bind(*args, **kwargs).arguments
        arguments = _indexing_for(given.get("tasks"), lambda: prepared(given))
        results = _within(_simple_arguments, arguments, lambda: stock_simple(**arguments))
        configs = results["configs"].values() if results else ()
        if any("claimtasks" in (config.get("metadata") or ()) for config in configs):
            from lm_eval_claimtasks.harness.results.redaction import redacted

            # People publish this file, and the harness has just copied the arguments into it.
            for name in ("model_args", "gen_kwargs"):
                results["config"][name] = redacted(results["config"][name])
        return results

    evaluator.evaluate, evaluator.simple_evaluate = evaluate, simple_evaluate


def _extend_config(config: Any) -> None:
    stock_process = config.EvaluatorConfig.process_tasks

    @functools.wraps(stock_process)
    def process_tasks(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _indexing_for(self.tasks, lambda: stock_process(self, *args, **kwargs))

    config.EvaluatorConfig.process_tasks = process_tasks


def _extend_command(command: Any) -> None:
    stock_execute = command.HarnessCLI.execute

    @functools.wraps(stock_execute)
    def execute(*args: Any, **kwargs: Any) -> None:
        """A run ends once its files are written, and our messages need no traceback."""
        try:
            with ExitStack() as end:
                _within(_command_end, end, lambda: stock_execute(*args, **kwargs))
        except ClaimTasksError as error:
            sys.exit(f"Error: {error}")
        except Stopped as stopped:
            print("Stopped.", file=sys.stderr)
            sys.exit(128 + stopped.signal)

    command.HarnessCLI.execute = execute


def _within(variable: ContextVar[Value], value: Value, run: Callable[[], Any]) -> Any:
    token = variable.set(value)
    try:
        return run()
    finally:
        variable.reset(token)


def _indexing_for(tasks: object, run: Callable[[], Any]) -> Any:
    """Skip indexing the harness's thousands of YAMLs when a run names none of them."""
    listed = tasks if isinstance(tasks, list) else [tasks]
    names = {name for entry in listed for name in str(entry).split(",")}
    return _within(_only_our_tasks, bool(names) and names <= _our_names(), run)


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
