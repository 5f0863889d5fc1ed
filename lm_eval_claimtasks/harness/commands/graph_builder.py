"""`claimtasks graphs`: reference graphs from any harness model."""

from collections.abc import Iterator, Sequence
from typing import Any

from lm_eval.api.registry import get_model
from lm_eval.utils import simple_parse_args_string
from more_itertools import chunked

from lm_eval_claimtasks.benchmarks.climateviz.graphs import GraphJob
from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.backends.choice import backend_for
from lm_eval_claimtasks.harness.hooks.invocation import Invocation
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.results.redaction import without_secrets

_GENERATION = {"max_gen_toks": 2048}
_NAME = "graphs"


def open_model(model: str, model_args: str, batch_size: int, device: str | None) -> Backend:
    import lm_eval.models  # noqa: F401  Registers the backends.

    try:
        extra = {"batch_size": batch_size, "device": device}
        lm = get_model(model).create_from_arg_string(model_args, extra)
    except Exception as error:  # Each backend refuses a wrong argument in its own way.
        reason = without_secrets(str(error), model_args).partition("\n")[0][:300]
        raise ClaimTasksError(f"--model {model} could not start: {reason}") from None
    return backend_for(lm, Invocation.of({"model_args": model_args}))


def build_graphs(
    jobs: Sequence[GraphJob], backend: Backend, gen_kwargs: str, batch_size: int
) -> Iterator[tuple[GraphJob, bool]]:
    """Each job, and whether its graph was saved. Graphs are saved as they come."""
    backend.check_kind(_NAME, 0, backend.has_chat_template)
    chosen = simple_parse_args_string(gen_kwargs)
    decoding = backend.settle(Decoding.read(_GENERATION, chosen, backend.seed))

    def request(job: GraphJob, prompt: str) -> Request:
        doc, context = {"id": job.chart.id}, _context(backend, prompt)
        chat = backend.has_chat_template
        return Request.of(doc, context, decoding, metadata=(_NAME, 0, 1), chat=chat)

    with backend.templating():
        asked = [(job, [request(job, prompt) for prompt in job.prompts]) for job in jobs]
    backend.check_lengths([each for _, requests in asked for each in requests])
    for part in chunked(asked, max(batch_size, backend.requests_at_once)):
        replies: dict[Request, Reply] = {}
        backend.ask([each for _, requests in part for each in requests], replies.__setitem__)
        for job, requests in part:
            is_whole = not any(replies[each].cut_off for each in requests)
            texts = [replies[each].text for each in requests]
            yield job, is_whole and job.save(texts, backend.model_name)


def _context(backend: Backend, prompt: str) -> Any:
    text = backend.escaper(prompt)
    turns = [{"role": "user", "content": text}]
    return backend.render_chat(turns) if backend.has_chat_template else text
