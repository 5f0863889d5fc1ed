"""The user's own `lm_eval` command, rewritten for other tasks and with its keys hidden."""

import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from more_itertools import split_before

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.disk import parse_json
from lm_eval_claimtasks.harness.results.redaction import without_secrets

_TASKS_FLAGS = ("--tasks", "-t")
# The suggested tasks are zero-shot, and --samples names the tasks that they replace.
_DROPPED_FLAGS = ("--num_fewshot", "-f", "--samples", "-E")
_FLAG = re.compile("--?[a-zA-Z]")
_FLAG_JOINED_TO_VALUE = re.compile(r"^(--[\w-]+=|-[a-zA-Z]=?)")


def suggest(introduction: str, tasks: Sequence[str]) -> str:
    """A paragraph that ends with the command. A Python program gets only the tasks' names."""
    names = list(dict.fromkeys(tasks))
    path = Path(sys.argv[0])
    program = path.parent.name if path.name == "__main__.py" else path.stem
    if program not in ("lm_eval", "lm-eval"):
        return f"{introduction}:\n\n  tasks={names}"
    words = _with_tasks(sys.argv[1:], ",".join(names))
    shown = [_without_keys(word) for word in words]
    if shown != words:
        introduction += " (put your key back in)"
    return f"{introduction}:\n\n  {shlex.join([program, *shown])}"


def _with_tasks(arguments: Sequence[str], tasks: str) -> list[str]:
    words: list[str] = []
    has_tasks = False
    for flag, *values in split_before(arguments, lambda word: bool(_FLAG.match(word))):
        if _is_one_of(flag, _TASKS_FLAGS):
            if not has_tasks:
                words += ["--tasks", tasks]
            has_tasks = True
        elif not _is_one_of(flag, _DROPPED_FLAGS):
            words += [flag, *values]
    return words if has_tasks else [*words, "--tasks", tasks]


def _is_one_of(word: str, flags: Sequence[str]) -> bool:
    """As argparse reads it: a long flag may be abbreviated, and a short one joined to its value."""
    if word.startswith("--"):
        return any(flag.startswith(word.partition("=")[0]) for flag in flags)
    return word[:2] in flags


def _without_keys(word: str) -> str:
    """The word may hold arguments as JSON, or as `name=value,name=value`."""
    value = _FLAG_JOINED_TO_VALUE.sub("", word)
    with suppress(ClaimTasksError):
        if isinstance(given := parse_json(value, ""), dict):
            return without_secrets(word, given)
    return without_secrets(word, value) if "=" in value else word
