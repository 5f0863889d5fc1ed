"""`claimtasks check`: builds each task as `lm_eval` would, and says what it has and lacks."""

from collections.abc import Sequence
from pathlib import Path

from lm_eval_claimtasks.cli.terminal import escaped
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.harness.commands.dry_run import DryRun, PromptFlags, chat_of
from lm_eval_claimtasks.harness.task import ClaimTask
from lm_eval_claimtasks.tasks import catalog

_LONGEST_TURN = 8_000


def check(
    names: Sequence[str], options: Options, include_path: Path | None, flags: PromptFlags
) -> int:
    """Returns the exit status, which is 1 if a named task cannot run."""
    for name in names:  # A misspelt name is reported before anything is downloaded.
        catalog.members(name, include_path)
    checker = _Checker(names, options, include_path, flags)
    print(escaped(f"Data folder: {options.data_folder}"))
    ready = [checker.check(name) for name in names or catalog.task_names(include_path)]
    return 1 if names and not all(ready) else 0


class _Checker:
    def __init__(
        self, named: Sequence[str], options: Options, include_path: Path | None, flags: PromptFlags
    ) -> None:
        self._named, self._include_path, self._flags = named, include_path, flags
        self._dry_run = DryRun(options, include_path)
        self._advice_given: set[str] = set()

    def check(self, name: str) -> bool:
        """Whether the task, or all the tasks of the tag or group, can run."""
        try:
            tasks = self._dry_run.build(name, self._flags)
        except ClaimTasksError as error:
            members = catalog.members(name, self._include_path)
            members_ready = [self.check(member) for member in members if member != name]
            if all(members_ready):  # It is one task, or the fault is in a group's own keys.
                self._report_fault(name, error)
            return False
        for task in tasks:
            self._report_ready(task)
        return True

    def _report_fault(self, name: str, error: ClaimTasksError) -> None:
        print(escaped(f"cannot run  {name}"))
        message = str(error).removeprefix(f"{name} cannot run:\n")
        # Many tasks lack the same file, and the advice needs giving once.
        lines = escaped(message).split("\n")
        for line in [line for line in lines if line not in self._advice_given] or ["As above."]:
            print(f"    {line}")
        self._advice_given.update(lines)

    def _report_ready(self, task: ClaimTask) -> None:
        facts = [f"{len(task.instances):,} claims"]
        if task.loaded.pictures:
            facts.append(f"{len(task.loaded.pictures):,} images")
        notes = dict.fromkeys([*facts, *task.asked.notes])
        print(escaped(f"ready       {task.spec.name}: {'; '.join(notes)}"), flush=True)
        for remark in task.loaded.split.remarks:
            print(escaped(f"    {remark}"))
        if task.spec.name in self._named or task.spec.benchmark.configured:
            print(escaped(_first_prompt(task)), flush=True)


def _first_prompt(task: ClaimTask) -> str:
    request = task.instances[0]
    lines = [f"    The first prompt, for the claim {request.doc['id']}:"]
    for turn in chat_of(request):
        lines += [f"--- {turn['role']} ---", _shortened(turn["content"])]
    if request.pictures:
        lines += ["--- images ---", *(str(picture.path) for picture in request.pictures)]
    return "\n".join([*lines, "---"])


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_TURN:
        return text
    half = _LONGEST_TURN // 2
    gap = f"[{len(text) - 2 * half:,} characters not shown here; `claimtasks export` writes all]"
    return f"{text[:half]}\n{gap}\n{text[-half:]}"
