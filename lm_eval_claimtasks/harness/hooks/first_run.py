"""One message for all the tasks of a command that cannot run, and a command that can."""

import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from more_itertools import always_iterable, split_before

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.files.disk import parse_json
from lm_eval_claimtasks.files.web import is_offline
from lm_eval_claimtasks.harness.results.redaction import without_secrets
from lm_eval_claimtasks.tasks.loading import CannotRun
from lm_eval_claimtasks.tasks.open_tasks import GENERATED_TASK, can_be_had, nearest_open
from lm_eval_claimtasks.tasks.spec import TaskSpec

_TASKS = ("--tasks", "-t")
# The open tasks are zero-shot, and --samples names the tasks that are replaced.
_NOT_CARRIED_OVER = ("--num_fewshot", "-f", "--samples", "-E")


def load_or_explain(manager: Any, asked: list[Any], load: Callable[[list[Any]], Any]) -> Any:
    """`load(asked)`, or one ClaimTasksError about every task that it cannot load."""
    _refuse_overlap(manager.task_index, asked)
    try:
        return load(asked)
    except ClaimTasksError as error:
        first = error
    faults: dict[str, ClaimTasksError] = {}
    runnable = []
    for name, task in dict(t for each in asked for t in _leaves(manager.task_index, each)).items():
        try:
            load([task])
            runnable.append(name)
        except ClaimTasksError as error:
            faults.setdefault(str(error), error)
    # A group's own keys can cause a fault that none of its tasks has alone.
    errors = list(faults.values()) or [first]
    lacking = [error.spec for error in errors if isinstance(error, CannotRun)]
    parts = [str(error) for error in errors]
    if len(lacking) == len(errors):
        parts += _way_on(lacking, runnable, Options.from_metadata(manager.metadata or {}))
    raise ClaimTasksError("\n\n".join(parts))


def _leaves(index: Mapping[str, Any], asked: Any) -> Iterator[tuple[str, Any]]:
    """Each task under a name or a config, with what to load it by."""
    entry = index.get(asked) if isinstance(asked, str) else None
    config = asked if isinstance(asked, dict) else (entry and entry.cfg) or {}
    if "group" in config:
        members = config.get("task") or ([] if entry else [config["group"]])
    else:
        members = sorted(entry.tags) if entry and not entry.cfg else []
    if not members:
        yield str(config.get("task") or getattr(asked, "task_name", asked)), asked
    for member in always_iterable(members):
        yield from _leaves(index, member)


def _refuse_overlap(index: Mapping[str, Any], asked: Sequence[Any]) -> None:
    """The harness allows a task twice only where no group has it."""
    seen: dict[str, tuple[str, bool]] = {}
    for each in (name for name in asked if isinstance(name, str) and name in index):
        is_group = "group" in (index[each].cfg or {})
        for name, _ in _leaves(index, each):
            other, other_is_group = seen.setdefault(name, (each, is_group))
            if other != each and (is_group or other_is_group):
                raise ClaimTasksError(
                    f"--tasks has {name} twice, through {other} and {each}: leave one out."
                )


def _way_on(lacking: Sequence[TaskSpec], runnable: Sequence[str], options: Options) -> list[str]:
    failed = {spec.name for spec in lacking}
    nearest = [spec for spec in nearest_open(lacking) if spec.name not in failed]
    generated = any(spec.setting.images for spec in lacking)
    if ready := [spec.name for spec in nearest if can_be_had(spec, options)]:
        return [_offer("These real tasks need no permission, and run now", [*ready, *runnable])]
    no_download = f"With no download, {GENERATED_TASK} runs on generated claims"
    if nearest:
        when = "without HF_HUB_OFFLINE" if is_offline() else "once their downloads work"
        names = [*(spec.name for spec in nearest), *runnable]
        offer = _offer(f"These real tasks need no permission, and run {when}", names)
        return [f"{no_download}.", offer] if generated else [offer]
    if runnable:
        return [_offer("The other tasks run now", runnable)]
    return [_offer(no_download, [GENERATED_TASK])] if generated else []


def _offer(lead: str, tasks: Sequence[str]) -> str:
    names = list(dict.fromkeys(tasks))
    program = Path(sys.argv[0])
    name = program.parent.name if program.name == "__main__.py" else program.stem
    if name not in ("lm_eval", "lm-eval"):
        return f"{lead}:\n\n  tasks={names}"
    words = _with_tasks(sys.argv[1:], ",".join(names))
    shown = [_hidden(word) for word in words]
    again = " (put your key back in)" if shown != words else ""
    return f"{lead}{again}:\n\n  {shlex.join([name, *shown])}"


def _with_tasks(arguments: Sequence[str], tasks: str) -> list[str]:
    words: list[str] = []
    wanted = [_TASKS[0], tasks]
    for flag, *values in split_before(arguments, lambda word: bool(re.match("--?[a-zA-Z]", word))):
        if _is_one_of(flag, _TASKS):
            words, wanted = words + wanted, []
        elif not _is_one_of(flag, _NOT_CARRIED_OVER):
            words += [flag, *values]
    return words + wanted


def _is_one_of(word: str, flags: Sequence[str]) -> bool:
    """As argparse reads it: a long flag may be cut short, and a short one joined to its value."""
    if word.startswith("--"):
        return any(flag.startswith(word.partition("=")[0]) for flag in flags)
    return word[:2] in flags


def _hidden(word: str) -> str:
    value = re.sub(r"^(--[\w-]+=|-[a-zA-Z]=?)", "", word)
    with suppress(ClaimTasksError):
        if isinstance(given := parse_json(value, ""), dict):
            return without_secrets(word, given)
    return without_secrets(word, value) if "=" in value else word
