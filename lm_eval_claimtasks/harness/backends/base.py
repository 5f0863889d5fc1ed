"""Any harness model, as our tasks need it: known, checked, and then asked."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from more_itertools import map_reduce

from lm_eval_claimtasks.core.asked import Model
from lm_eval_claimtasks.core.claims import IMAGE
from lm_eval_claimtasks.core.decoding import DEFAULT_SEED, LIMIT_NAMES, Decoding
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.core.options import is_meant_for_us
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.backends.lengths import refuse_overlong
from lm_eval_claimtasks.harness.backends.weights import weights_in
from lm_eval_claimtasks.harness.hooks.invocation import Invocation
from lm_eval_claimtasks.harness.requests.markup import Escaper
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.results.redaction import is_secret, redacted, shown_address

Done = Callable[[Request, Reply], Request | None]
"""Takes a finished reply. It may return a follow-up request, which must be answered in turn."""

SIZE_OPTIONS = ("image_width", "image_height", "image_max_side")
# Arguments that say where or how fast a model runs, or that are recorded elsewhere. Any other
# makes it another model, so that an argument that we do not know costs time and never a score.
_NOT_THE_MODEL = {
    *("model", "pretrained", "base_url", "seed", "max_gen_toks", "trust_remote_code", "max_images"),
    *("num_concurrent", "max_retries", "timeout", "verify_certificate", "ca_cert_path"),
    *("device", "device_map", "batch_size", "max_batch_size", "parallelize", "cache_dir"),
    *("max_memory_per_gpu", "max_cpu_memory", "offload_folder", "max_length", "max_model_len"),
    *("tensor_parallel_size", "data_parallel_size", "pipeline_parallel_size", "max_num_seqs"),
    *("gpu_memory_utilization", "enforce_eager", "max_num_batched_tokens", "limit_mm_per_prompt"),
    *("enable_thinking", "chat_template_args", "interleave", "mm_processor_kwargs"),
    *("min_pixels", "max_pixels", *SIZE_OPTIONS),
}


class Backend:
    """For a model of which we know no more than the harness's interface."""

    def __init__(self, lm: Any, invocation: Invocation) -> None:
        self.lm = lm
        self.given = invocation.model_args
        self.seed = next(
            seed
            for seed in (self.given.get("seed"), invocation.seed, self._own_seed())
            if seed is not None
        )
        self.tolerates_failures = False
        self.last_failure = ""
        # Not `getattr`: a lazy tokenizer would start a download that the run has no use for.
        self.tokenizer = vars(lm).get("tokenizer")

    def _own_seed(self) -> int:
        return DEFAULT_SEED

    @cached_property
    def model_name(self) -> str:
        lm = self.lm
        names = (
            *(getattr(lm, name, None) for name in ("peft", "pretrained", "model")),
            self._arguments().get("model") or self._arguments().get("pretrained"),
            getattr(getattr(lm, "model", None), "name_or_path", None),
        )
        return next((name for name in names if name and isinstance(name, str)), type(lm).__name__)

    def model(self, model_id: str | None) -> Model:
        settings = {
            name: value
            for name, value in self._arguments().items()
            if not (name in _NOT_THE_MODEL or is_secret(name) or is_meant_for_us(name))
        }
        layout = {"interleave": False} if getattr(self.lm, "interleave", True) is False else {}
        thinking = {"think_end_token": end} if (end := think_end(self.lm)) else {}
        parts = redacted(settings), self.image_limits(), self.template_args() | layout | thinking
        return Model(self.model_name, model_id or self._place, *map(_as_json, parts))

    def _arguments(self) -> dict[str, Any]:
        """What the model was made with, as far as can be told."""
        return dict(self.given) or {k: v for k, v in vars(self.lm).items() if isinstance(v, str)}

    @cached_property
    def _place(self) -> str:
        if not self.given:
            return ""
        address = self.given.get("base_url")
        return shown_address(address) if address else weights_in(self._arguments().values())

    @property
    def served_weights(self) -> str | None:
        """What a server's model list says of the weights behind the model's name, if anything."""
        return None

    @property
    def is_identifiable(self) -> bool:
        """False for a self-hosted server that could change its weights without a sign."""
        return True

    def image_limits(self) -> dict[str, Any]:
        return {name: value for name in SIZE_OPTIONS if (value := getattr(self.lm, name, None))}

    def template_args(self) -> dict[str, Any]:
        thinking = self.given.get("enable_thinking", getattr(self.lm, "enable_thinking", None))
        own = {} if thinking is None else {"enable_thinking": thinking}
        return {**(getattr(self.lm, "chat_template_args", None) or {}), **own}

    @cached_property
    def escaper(self) -> Escaper:
        added = getattr(self.tokenizer, "added_tokens_decoder", None)
        reserved = [str(token) for token in added.values()] if isinstance(added, dict) else []
        return Escaper([*reserved, IMAGE] if getattr(self.lm, "MULTIMODAL", False) else reserved)

    @property
    def has_chat_template(self) -> bool:
        return bool(self._template_source())

    def _template_source(self) -> str:
        holders = getattr(self.lm, "processor", None), self.tokenizer
        return str(next(filter(None, (getattr(h, "chat_template", None) for h in holders)), ""))

    @contextmanager
    def templating(self) -> Iterator[None]:
        """The harness's image backends take arguments for the chat template and drop them."""
        processor, arguments = getattr(self.lm, "processor", None), self.template_args()
        if processor is None or not arguments:
            yield
            return
        stock = processor.apply_chat_template
        with patch.object(
            processor, "apply_chat_template", lambda *a, **k: stock(*a, **arguments | k)
        ):
            yield

    def settle(self, decoding: Decoding) -> Decoding:
        """The decoding as it will be, or a refusal of what cannot take effect."""
        if self.given.get("max_gen_toks", decoding.limit) != decoding.limit:
            raise ClaimTasksError(
                "max_gen_toks in --model_args has no effect on these tasks, which have token "
                f"limits of their own. Give --gen_kwargs max_gen_toks={self.given['max_gen_toks']}."
            )
        return self._settle(decoding)

    def _settle(self, decoding: Decoding) -> Decoding:
        if decoding.limit is None:
            raise ClaimTasksError(
                f"This backend needs a token limit: give a number for {LIMIT_NAMES[0]}."
            )
        if decoding.leaves_out("seed"):  # A local draw always has one.
            decoding = replace(decoding, given={**decoding.given, "seed": decoding.seed})
        if decoding.temperature is None:
            decoding = replace(decoding, temperature=float(bool(decoding.given.get("do_sample"))))
        refuse(
            (
                n
                for n in ("top_p", "top_k", "min_p")
                if n in decoding.other and not decoding.is_sampled
            ),
            "Sampling settings that have no effect at temperature 0",
            "Add a temperature to --gen_kwargs, or take them out.",
        )
        return decoding

    def sent(self, decoding: Decoding) -> dict[str, Any]:
        """The settings as the model gets them."""
        seed = {"seed": decoding.seed} if decoding.is_sampled else {}
        return redacted(decoding.gen_kwargs() | seed | self.template_args())

    def sent_as_in_format_1(self, decoding: Decoding) -> bool:
        """Whether the release that wrote format 1 caches sent the same for these settings."""
        return not decoding.is_sampled and decoding.given.keys().isdisjoint(LIMIT_NAMES[1:])

    def check_kind(self, task: str, images: int, chat: bool) -> None:
        """Refuse, with the cure, what the backend would crash on, ignore or drop."""
        if images > (most := self.given.get("max_images") or self._most_images() or images):
            raise ClaimTasksError(
                f"{task} has {images} images a prompt, and max_images={most} would drop some. "
                "Raise it in --model_args."
            )
        source = self._template_source() if chat else ""
        refuse(
            (name for name in self.template_args() if name not in source),
            "Arguments in --model_args that the model's chat template does not read",
            "Take them out." if chat else "Add --apply_chat_template, or take them out.",
        )

    def _most_images(self) -> int | None:
        return getattr(self.lm, "max_images", None)

    def check_lengths(self, requests: Sequence[Request]) -> None:
        if self.tokenizer is not None and hasattr(self.lm, "tok_encode"):
            refuse_overlong(self.lm, requests)

    def fits(self, request: Request) -> bool:
        """Whether the prompt and its longest reply fit the model's context, where that is known."""
        try:
            self.check_lengths([request])
        except ClaimTasksError:
            return False
        return True

    def ask(self, requests: Sequence[Request], done: Done) -> None:
        """Call `done` once for each request, as soon as its reply is there."""
        by_images = map_reduce(requests, lambda request: request.image_keys)
        # Requests on the same images are made adjacent, across tasks, for every cache downstream.
        ordered = [request for alike in by_images.values() for request in alike]
        end = think_end(self.lm)
        self._converse(ordered, lambda request, reply: done(request, reply.apart_at(end)))

    def _converse(self, requests: list[Request], done: Done) -> None:
        """All the requests, and then their follow-ups.

        A backend overrides this if a follow-up costs less straight after its first reply.
        """
        follow_ups: list[Request] = []

        def collect(request: Request, reply: Reply) -> None:
            if follow_up := done(request, reply):
                follow_ups.append(follow_up)

        self._ask(requests, collect)
        if follow_ups:
            self._converse(follow_ups, done)

    def _ask(self, requests: list[Request], done: Done) -> None:
        for kind in of_one_kind(requests):
            self._ask_plainly(kind, done)

    def _ask_plainly(self, requests: list[Request], done: Done) -> None:
        waiting = dict.fromkeys(requests)
        by_prompt: dict[str, list[Request]] = defaultdict(list)
        for request in requests:
            by_prompt[str(request.prompt)] += [] if request.pictures else [request]

        def saved(_method: str, args: Sequence[Any], text: str) -> None:
            # Backends report each reply to the cache as it comes, but without its images.
            if alike := by_prompt[str(args[0])]:
                del waiting[request := alike.pop(0)]
                done(request, Reply(text))

        with patch.object(self.lm, "cache_hook", SimpleNamespace(add_partial=saved), create=True):
            texts = self.lm.generate_until(requests)
        for request, text in zip(requests, texts, strict=True):
            if request in waiting:
                done(request, Reply(text))


def think_end(lm: Any) -> str | None:
    """The backend's `think_end_token` as text."""
    token = getattr(lm, "think_end_token", None)
    return lm.tokenizer.decode([token]) if isinstance(token, int) else token


def of_one_kind(requests: Iterable[Request]) -> list[list[Request]]:
    """A stock backend takes a whole call for text, or for images, by its first request."""
    kinds = map_reduce(requests, lambda request: (bool(request.pictures), repr(request.args[1])))
    return list(kinds.values())


def _as_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(settings, default=str, sort_keys=True)))
