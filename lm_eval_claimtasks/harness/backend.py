"""Any harness model, as our tasks need it: checked first, then asked without losing a reply."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from lm_eval.api.model import CachingLM
from more_itertools import chunked
from tqdm import tqdm

from lm_eval_claimtasks.claims import IMAGE
from lm_eval_claimtasks.errors import ClaimTasksError, log
from lm_eval_claimtasks.fingerprints import fingerprint
from lm_eval_claimtasks.harness.chat_api import ChatSender, FailedReply
from lm_eval_claimtasks.harness.lengths import refuse_overlong
from lm_eval_claimtasks.harness.markup import Escaper
from lm_eval_claimtasks.harness.reply_store import ReplyStore
from lm_eval_claimtasks.harness.visuals import pictures_of

_SIZE_OPTIONS = ("image_width", "image_height", "image_max_side", "pixels")
# vLLM batches by itself, and holds every decoded image of a call in memory.
_VLLM_SLICE = 256


class Backend:
    def __init__(self, lm: Any, tolerate_failures: bool = False) -> None:
        caching = isinstance(lm, CachingLM)
        self.lm = lm.lm if caching else lm
        # By name, since importing these classes would import torch or vLLM.
        self._kinds = {kind.__name__ for kind in type(self.lm).__mro__}
        is_chat_api = "LocalChatCompletion" in self._kinds
        self.sender = ChatSender(self.lm, tolerate_failures) if is_chat_api else None
        # Not `getattr`: a lazy tokenizer would start a download that the run has no use for.
        self.tokenizer = vars(self.lm).get("tokenizer")
        self.store = ReplyStore(lm.dbdict if caching else None, self._identity())

    @cached_property
    def model_name(self) -> str:
        lm = self.lm
        names = (
            getattr(lm, "peft", None),
            getattr(lm, "pretrained", None),
            getattr(lm, "model", None),
            _mapping(getattr(lm, "model_args", None)).get("model"),
            getattr(getattr(lm, "model", None), "name_or_path", None),
        )
        return next((name for name in names if name and isinstance(name, str)), type(lm).__name__)

    @property
    def resizing(self) -> dict[str, Any]:
        """The backend's own image size options that are set."""
        return {name: value for name in _SIZE_OPTIONS if (value := getattr(self.lm, name, None))}

    def _identity(self) -> str:
        settings = [getattr(self.lm, name, None) for name in ("revision", "delta", "lora_request")]
        dtype = getattr(getattr(self.lm, "model", None), "dtype", None)
        return fingerprint([self.model_name, self.resizing, *map(str, [*settings, dtype])])

    @cached_property
    def escaper(self) -> Escaper:
        added = getattr(self.tokenizer, "added_tokens_decoder", None)
        reserved = [] if self.sender else [str(token) for token in _mapping(added).values()]
        splits_on_placeholder = self.sender or "TemplateAPI" not in self._kinds
        if splits_on_placeholder and getattr(self.lm, "MULTIMODAL", False):
            reserved.append(IMAGE)
        return Escaper(reserved)

    def check_kind(self, task: str, images: int, chat_template: bool) -> None:
        """Refuse, with the cure, what the backend would crash on or answer without its images."""
        if self.sender:
            self.sender.check(task, chat_template)
        elif images and "TemplateAPI" in self._kinds:
            raise ClaimTasksError(
                f"{task} has images, which this backend cannot send. Use --model "
                "local-chat-completions with --apply_chat_template and a base_url that ends in "
                "/v1/chat/completions."
            )
        elif images > (most := getattr(self.lm, "max_images", None) or images):
            raise ClaimTasksError(
                f"{task} has {images} images a prompt, and max_images={most} would drop some. "
                "Raise it in --model_args."
            )

    def check_lengths(self, requests: Sequence[Any]) -> None:
        if not self.sender and self.tokenizer is not None and hasattr(self.lm, "tok_encode"):
            refuse_overlong(self.lm, requests)

    def answer(self, requests: Sequence[Any], progress: bool = True) -> list[str]:
        replies = {id(request): self.store.get(request.args) for request in requests}
        # Ranks that share a model's layers must make equally many calls, so repeats stay.
        pending = _by_images([request for request in requests if replies[id(request)] is None])
        if resumed := len(requests) - len(pending):
            log.info("%d of %d replies are from the cache", resumed, len(requests))
        drawn: dict[int, list[str]] = {}

        def done(request: Any, reply: str) -> None:
            if not isinstance(reply, FailedReply):
                self.store.add_partial("generate_until", request.args, reply)
            drawn.setdefault(id(request), []).append(reply)

        with self._intercepting():
            self._generate(pending, done, progress and not self.lm.rank)
        return [
            drawn[id(request)].pop(0) if (reply := replies[id(request)]) is None else reply
            for request in requests
        ]

    @contextmanager
    def _intercepting(self) -> Iterator[None]:
        lm, hook = self.lm, getattr(self.lm, "cache_hook", None)
        lm.cache_hook = self.store
        if "TemplateAPI" in self._kinds:
            lm.parse_generations = partial(_without_nulls, lm.parse_generations)
        try:
            yield
        finally:
            lm.cache_hook = hook
            vars(lm).pop("parse_generations", None)

    def _generate(self, requests: list[Any], done: Callable[[Any, str], None], show: bool) -> None:
        # Backends choose between text and image mode by the first request of a call.
        texts = [request for request in requests if not pictures_of(request)]
        images = [request for request in requests if pictures_of(request)]
        size = self._slice_size()
        counted = requests if self.sender else images if size else []
        with tqdm(total=len(counted), desc="Answering", disable=not (show and counted)) as bar:

            def count(request: Any, reply: str) -> None:
                done(request, reply)
                bar.update()

            if self.sender:
                self.sender.send(requests, count)
            elif size:
                self._call(texts, done)
                for part in chunked(images, size):
                    self._call(part, count, disable_tqdm=True)
            else:
                self._call(texts, done)
                self._call(images, done)

    def _call(self, requests: list[Any], done: Callable[[Any, str], None], **quiet: bool) -> None:
        replies = self.lm.generate_until(requests, **quiet) if requests else []
        for request, reply in zip(requests, replies, strict=True):
            done(request, reply)

    def _slice_size(self) -> int | None:
        """For the stock image backends, which save no reply that a later run could find."""
        if "VLLM_VLM" in self._kinds:
            # With data parallelism, every call loads the model again.
            return _VLLM_SLICE if self.lm.data_parallel_size <= 1 else None
        if "HFMultimodalLM" in self._kinds and "CachedMultimodalLM" not in self._kinds:
            return int(self.lm.batch_size)
        return None


def _without_nulls(parse: Callable[..., list[str | None]], *args: Any, **kwargs: Any) -> Any:
    """The harness's API backends would score a null as an empty reply."""
    if None in (replies := parse(*args, **kwargs)):
        raise ClaimTasksError("The server sent null in place of a reply. Nothing was scored.")
    return replies


def _mapping(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def _by_images(requests: list[Any]) -> list[Any]:
    """Requests on the same images made adjacent, across tasks, for every cache downstream."""
    groups: dict[object, list[Any]] = {}
    for request in requests:
        groups.setdefault(tuple(p.key for p in pictures_of(request)), []).append(request)
    return [request for group in groups.values() for request in group]
