"""`claimtasks graphs`: reference graphs from any harness model."""

from collections.abc import Iterator, Sequence
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.registry import get_model
from lm_eval.utils import simple_parse_args_string
from more_itertools import chunked

from lm_eval_claimtasks.benchmarks.climateviz.graphs import GraphJob
from lm_eval_claimtasks.errors import ClaimTasksError
from lm_eval_claimtasks.harness.backend import Backend
from lm_eval_claimtasks.harness.redaction import without_secrets

_GENERATION = {"until": [], "do_sample": False, "temperature": 0.0, "max_gen_toks": 2048}


def open_model(model: str, model_args: str, batch_size: int, device: str | None) -> Backend:
    import lm_eval.models  # noqa: F401  Registers the backends.

    try:
        extra = {"batch_size": batch_size, "device": device}
        return Backend(get_model(model).create_from_arg_string(model_args, extra))
    except Exception as error:  # Each backend refuses a wrong argument in its own way.
        reason = without_secrets(str(error), model_args).partition("\n")[0][:300]
        raise ClaimTasksError(f"--model {model} could not start: {reason}") from None


def build_graphs(
    jobs: Sequence[GraphJob], backend: Backend, gen_kwargs: str, batch_size: int
) -> Iterator[tuple[GraphJob, bool]]:
    """Each job, and whether its graph was saved. Graphs are saved as they come."""
    generation = _GENERATION | simple_parse_args_string(gen_kwargs)

    def request(job: GraphJob, prompt: str) -> Any:
        arguments = _context(backend, prompt), generation
        return Instance("generate_until", {"id": job.chart.id}, arguments, 0, ("graphs", 0, 1))

    asked = [(job, [request(job, prompt) for prompt in job.prompts]) for job in jobs]
    backend.check_lengths([each for _, requests in asked for each in requests])
    for part in chunked(asked, max(batch_size, getattr(backend.lm, "_concurrent", 1))):
        flat = [each for _, requests in part for each in requests]
        replies = iter(backend.answer(flat, progress=False))
        for job, requests in part:
            yield job, job.save([next(replies) for _ in requests], backend.model_name)


def _context(backend: Backend, prompt: str) -> Any:
    lm, text = backend.lm, backend.escaper(prompt)
    holders = getattr(lm, "processor", None), backend.tokenizer
    if backend.sender or any(getattr(holder, "chat_template", None) for holder in holders):
        return lm.apply_chat_template([{"role": "user", "content": text}])
    return text
