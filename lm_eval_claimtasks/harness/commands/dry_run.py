"""Tasks and their requests, built by the code of a real run but for no model."""

import io
import json
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from lm_eval.api.model import LM
from lm_eval.defaults import DEFAULT_OTHER_SEED
from lm_eval.evaluator_utils import get_sample_size
from lm_eval.tasks import TaskManager

from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import PREFIX, Options
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.hooks.invocation import Invocation
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.task import ClaimTask


@dataclass(frozen=True)
class PromptFlags:
    """The flags of `lm_eval` that change which prompts are sent."""

    limit: float | None = None
    num_fewshot: int | None = None
    system_instruction: str | None = None


class DryRun:
    def __init__(self, options: Options, include_path: Path | None) -> None:
        given = options.model_dump(mode="json", exclude_unset=True)
        self._manager = TaskManager(  # It finds the pack's tasks as it does under `lm_eval`.
            include_path=include_path,
            include_defaults=False,
            metadata={PREFIX + name: value for name, value in given.items()},
        )

    def build(self, name: str, flags: PromptFlags) -> list[ClaimTask]:
        """The tasks under a task, tag or group name, each with its requests in `instances`."""
        try:
            tasks: list[ClaimTask] = list(self._manager.load([name])["tasks"].values())
            for task in tasks:
                _build_requests(task, flags)
        except ClaimTasksError:
            raise
        except Exception as error:  # A user's template or hook can raise anything.
            raise ClaimTasksError(
                f"The harness cannot build {name} from its YAML: {type(error).__name__}: {error}"
            ) from error
        return tasks


def chat_of(request: Request) -> list[dict[str, str]]:
    """The turns of a dry run's request, with a placeholder where each image stands."""
    return list(json.loads(request.prompt))


def _build_requests(task: ClaimTask, flags: PromptFlags) -> None:
    """The steps that `simple_evaluate` takes between loading a task and asking the model."""
    # As in the harness, a YAML's `num_fewshot: 0` overrides the flag.
    if flags.num_fewshot is not None and task.config.num_fewshot != 0:
        task.set_config("num_fewshot", flags.num_fewshot)
    task.set_fewshot_seed(DEFAULT_OTHER_SEED)
    model = _NoModel()
    without_progress_bar = redirect_stderr(io.StringIO())
    with task.supervised_by(_NoBackend(model, Invocation())), without_progress_bar:
        task.build_all_requests(
            limit=get_sample_size(task, flags.limit),
            system_instruction=flags.system_instruction,
            apply_chat_template=True,
            fewshot_as_multiturn=True,
            chat_template=model.apply_chat_template,
        )


class _NoModel(LM):
    """Takes text and images, and keeps a chat as JSON."""

    MULTIMODAL = True

    def apply_chat_template(self, chat_history: Sequence[Any], **_ignored: object) -> str:
        return json.dumps(chat_history)

    def generate_until(self, requests: Sequence[Any]) -> NoReturn:
        raise NotImplementedError("A dry run asks nothing.")

    loglikelihood = loglikelihood_rolling = generate_until


class _NoBackend(Backend):
    def _settle(self, decoding: Decoding) -> Decoding:
        """Which settings can take effect depends on the backend, so a dry run takes them all."""
        return decoding
