"""The changes that the pack makes to the harness. None alters a run of other tasks.

Every program that uses lm_eval loads this file, so the rest of the pack is imported only when a
run needs it.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any, TypeVar

from lm_eval_claimtasks.core.errors import ClaimTasksError, Stopped
from lm_eval_claimtasks.harness.adapter import patch_points
from lm_eval_claimtasks.harness.hooks.our_tasks import are_all_pack_names, claim_tasks_in
from lm_eval_claimtasks.locations import TASK_YAMLS

CACHED_MODEL = "hf-multimodal-cached"

# These carry values from an outer function of the harness to an inner one.
_only_pack_tasks = ContextVar("only_pack_tasks", default=False)
_simple_arguments: ContextVar[dict[str, Any] | None] = ContextVar("simple_arguments", default=None)
_command_end: ContextVar[ExitStack | None] = ContextVar("command_end", default=None)
"""Closes once the `lm_eval` command has written its files."""

Stock = Callable[..., Any]
Value = TypeVar("Value")


def apply(module: ModuleType) -> None:
    """Called with each module that `registration` watches, once it has been imported."""
    match module.__name__:
        case patch_points.MAKE_TASK_MANAGER.module:
            # A harness with this function finds our YAMLs through our entry point.
            if not hasattr(module, "discover_plugin_task_paths"):
                patch_points.MAKE_TASK_MANAGER.wrap(_make_task_manager)
        case patch_points.EVALUATE.module:
            patch_points.EVALUATE.wrap(_evaluate)
            patch_points.SIMPLE_EVALUATE.wrap(_simple_evaluate)
        case patch_points.RESOLVE_COMMAND_TASKS.module:
            patch_points.RESOLVE_COMMAND_TASKS.wrap(_resolve_command_tasks)
        case patch_points.RUN_COMMAND.module:
            patch_points.RUN_COMMAND.wrap(_run_command)
        case "lm_eval.models":
            _register_cached_model()


def _make_task_manager(stock: Stock, arguments: dict[str, Any]) -> None:
    """Add our YAML folder ahead of the user's, since later folders win."""
    given = arguments.get("include_path")
    folders = given if isinstance(given, list | tuple) else [given]
    users_folders = [folder for folder in folders if folder]
    arguments["include_path"] = [TASK_YAMLS, *users_folders]
    if _only_pack_tasks.get() and not users_folders:
        arguments["include_defaults"] = False  # Indexing the harness's own YAMLs takes seconds.
    stock(**arguments)
    arguments["self"].include_path = given


def _register_cached_model() -> None:
    from lm_eval.api.registry import model_registry

    if CACHED_MODEL not in model_registry:
        target = "lm_eval_claimtasks.harness.backends.cached.model:CachedMultimodalLM"
        model_registry.register(CACHED_MODEL, target=target)


def _evaluate(stock: Stock, arguments: dict[str, Any]) -> Any:
    ours = claim_tasks_in(arguments["task_dict"])
    if not ours:
        return stock(**arguments)
    from lm_eval_claimtasks.harness.hooks.evaluation import supervise
    from lm_eval_claimtasks.harness.hooks.invocation import Invocation

    lm, command_end = arguments.pop("lm"), _command_end.get()
    with ExitStack() as on_return:
        return supervise(
            functools.partial(stock, **arguments),
            lm,
            ours,
            Invocation.of(_simple_arguments.get() or {}),
            at_the_end=command_end or on_return,
            saves_files=command_end is not None,
        )


def _simple_evaluate(stock: Stock, arguments: dict[str, Any]) -> Any:
    from lm_eval_claimtasks.harness.hooks.preparation import prepared
    from lm_eval_claimtasks.harness.results.redaction import hidden_in_harness_log, redacted

    with _setting(_only_pack_tasks, are_all_pack_names(arguments.get("tasks"))):
        arguments, names_our_tasks = prepared(arguments)
    may_hold_keys = {name: arguments.get(name) for name in ("model_args", "gen_kwargs")}
    with _setting(_simple_arguments, arguments), ExitStack() as hiding_keys:
        if names_our_tasks:
            hiding_keys.enter_context(hidden_in_harness_log(*may_hold_keys.values()))
        results = stock(**arguments)
    configs = results["configs"].values() if results else ()
    if any("claimtasks" in (config.get("metadata") or ()) for config in configs):
        # People publish the results, and the harness has just copied the arguments into them.
        for name, given in may_hold_keys.items():
            results["config"][name] = redacted(results["config"][name])
            if _command_end.get() and isinstance(given, dict):
                given.update(redacted(given))  # The command prints it above its table.
    return results


def _resolve_command_tasks(stock: Stock, arguments: dict[str, Any]) -> Any:
    with _setting(_only_pack_tasks, are_all_pack_names(arguments["self"].tasks)):
        return stock(**arguments)


def _run_command(stock: Stock, arguments: dict[str, Any]) -> None:
    """End our run only after its files are written, and print our errors without a traceback."""
    try:
        with ExitStack() as end, _setting(_command_end, end):
            stock(**arguments)
    except ClaimTasksError as error:
        sys.exit(f"Error: {error}")
    except Stopped as stopped:
        print("Stopped.", file=sys.stderr)
        sys.exit(128 + stopped.signal)


@contextmanager
def _setting(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
