"""Make lm-eval 0.4.13, which has no plugin discovery, find the pack.

A `.pth` file calls `install` at every Python start, so this module imports nothing that the
interpreter has not loaded already, and changes a harness module only once a program imports it.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# The modules that `hooks.patches.apply` changes.
_WATCHED = (
    "lm_eval._cli.harness",
    "lm_eval.config.evaluate_config",
    "lm_eval.evaluator",
    "lm_eval.models",
    "lm_eval.tasks.manager",
)


def _extend(module: ModuleType) -> None:
    try:
        from lm_eval_claimtasks.harness.hooks import patches

        patches.apply(module)
    except Exception as error:  # A harness that we do not know must still run its own tasks.
        import logging

        logging.getLogger(__name__).warning("Could not extend %s: %r", module.__name__, error)


class _HarnessWatcher:
    """An import finder that lets the usual ones find a watched module, and then extends it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _WATCHED:
            return None
        spec = None
        for finder in sys.meta_path:
            if spec is None and finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_extend(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:  # A zip file's modules share one loader.
                _extend(module)

        spec.loader.exec_module = execute_and_extend  # type: ignore[method-assign]
        return spec


def install() -> None:
    if any(isinstance(finder, _HarnessWatcher) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _HarnessWatcher())
    for name in _WATCHED:
        if name in sys.modules:
            _extend(sys.modules[name])
