"""The Task class that every YAML of the pack names."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from lm_eval.api.task import ConfigurableTask
from more_itertools import collapse

from lm_eval_claimtasks.core.asked import Asked
from lm_eval_claimtasks.core.claims import IMAGE, Doc
from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.errors import ClaimTasksError, log, refuse
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.requests import provenance
from lm_eval_claimtasks.harness.requests.follow_up import (
    Chat,
    as_assistant_turn,
    continued_chat,
    continued_text,
    follow_up_question,
)
from lm_eval_claimtasks.harness.requests.markup import Escaper
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.requests.task_config import generation_kwargs, stock_config
from lm_eval_claimtasks.harness.requests.visuals import Visuals
from lm_eval_claimtasks.harness.results.aggregation import Aggregator
from lm_eval_claimtasks.harness.results.redaction import redacted
from lm_eval_claimtasks.scoring.labels import read_turn
from lm_eval_claimtasks.scoring.probabilities import probability_metrics
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.tasks.catalog import pack_config
from lm_eval_claimtasks.tasks.loading import claim_from_doc, load
from lm_eval_claimtasks.tasks.sampling import share_of_process, warn_of_missing_labels
from lm_eval_claimtasks.tasks.shots import choose_shots
from lm_eval_claimtasks.tasks.spec import TaskSpec

_TEXT_FIELDS = ("claim", "caption", "table", "context", "reference")
_TOKENS_FOR_ONE_WORD = 16
"""A follow-up's limit where the context has no room for the task's own."""


class Docs(list[Doc]):
    """As much of a `datasets.Dataset` as the harness uses, at none of its cost per row."""

    @property
    def features(self) -> dict[str, None]:
        return dict.fromkeys(self[0])


class _FixedShots(Docs):
    def sample(self, **_ignored: object) -> Docs:
        return self


class ClaimTask(ConfigurableTask):
    IS_CLAIM_TASK = True

    asked: Asked
    """Set once the requests are built."""

    def __init__(self, config: dict[str, Any]) -> None:
        stock = stock_config(config)
        self.options = Options.from_metadata(stock["metadata"])
        self.spec = TaskSpec.from_config(config).with_options(self.options)
        self.sampler = _FixedShots()
        self._overrides: dict[str, Any] = {}
        self._backend: Backend | None = None
        self.selected: Sequence[Doc] = ()
        """The documents that `--limit` or `--samples` chose, for all processes together."""
        self._requests: dict[int, Request] = {}
        self._call: dict[str, Any] = {}
        self._shot_seed = 0
        super().__init__(config=stock)
        self._usual = (self._pack or {}).get("generation_kwargs") or {}
        declared = config.get("generation_kwargs") or {}
        self._own_generation_keys = set(declared) if declared != self._usual else set()
        self.config.generation_kwargs = generation_kwargs(config, self._usual)
        self._triplet_scorer = self.spec.triplet_scorer(self.options)
        self._is_predict_only = False
        self.has_probabilities = False
        self._choose_metrics()

    def _choose_metrics(self) -> None:
        if self._is_predict_only:
            return
        claims, setting = self.loaded.claims, self.spec.setting
        more = probability_metrics(claims, setting) if self.has_probabilities else ()
        self.aggregator = Aggregator(self.spec, self._triplet_scorer, more)
        self.config.metric_list = [{"metric": metric} for metric in self.aggregator.metrics]

    def download(self, *_args: Any, **_kwargs: Any) -> None:
        self.loaded = load(self.spec, self.options)
        self.spec = self.loaded.spec
        self._pack = pack_config(self.spec)
        self._pictures = {picture.key: picture for picture in self.loaded.pictures.values()}
        docs = [self.loaded.doc(claim) for claim in self.loaded.claims]
        if self.config.process_docs:
            from datasets import Dataset

            docs = list(self.config.process_docs(Dataset.from_list(docs)))
        self.dataset = {self.spec.split: Docs(docs)}
        self.MULTIMODAL = any(doc["images"] for doc in docs)
        self._escape = Escaper([IMAGE] if self.MULTIMODAL else [])

    def test_docs(self) -> Docs:
        return self.dataset[self.spec.split]

    def fewshot_docs(self) -> None:
        """Shots are chosen when requests are built, once their number is known."""

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        self._shot_seed = seed or 0

    def set_config(self, key: str, value: Any, update: bool = False) -> None:
        if key == "generation_kwargs":
            self._overrides = self._overrides | dict(value) if update else {}
        super().set_config(key, value, update)

    def override_metric(self, metric_name: str) -> None:
        """For `--predict_only`."""
        super().override_metric(metric_name)
        self._is_predict_only = True
        self.aggregator = Aggregator(replace(self.spec, metrics=()), None)

    def aggregation(self) -> Mapping[str, Callable[..., Any]]:
        return self.aggregator.functions()

    def higher_is_better(self) -> dict[str, bool | None]:
        return {metric: self.spec.higher_is_better(metric) for metric in self.aggregator.metrics}

    def doc_iterator(
        self,
        *,
        rank: int = 0,
        limit: int | None = None,
        world_size: int = 1,
        samples: list[int] | None = None,
    ) -> Iterator[tuple[int, Doc]]:
        docs = self.test_docs()
        if samples:
            refuse(
                (str(n) for n in samples if not 0 <= n < len(docs) or samples.count(n) > 1),
                f"--samples for {self.spec.name} that are repeated or out of range",
                f"Give distinct numbers from 0 to {len(docs) - 1}.",
            )
        # In the order given, which is the order that the harness logs them in.
        self.selected = [docs[n] for n in samples] if samples else docs[: int(limit or 0) or None]
        count = len(self.selected)
        if count < world_size:
            raise ClaimTasksError(f"{self.spec.name}: {count} claims for {world_size} processes.")
        share = share_of_process(self.selected, rank, world_size)
        return ((index, self.selected[index]) for index in share)

    @contextmanager
    def supervised_by(self, backend: Backend) -> Iterator[None]:
        self._backend, self._escape = backend, backend.escaper
        self.aggregator.records.clear()
        try:
            yield
        finally:
            self._backend = None

    def build_all_requests(self, **call: Any) -> None:
        if not (backend := self._backend):
            raise ClaimTasksError(
                f"{self.spec.name} refuses to run: the pack's hooks are not active in this "
                "evaluation, and the harness alone would drop images and skip its checks. Use "
                "lm-eval 0.4.13 with the pack installed by pip, and call lm_eval.simple_evaluate "
                "or lm_eval.evaluate. Under `python -S` or from PYTHONPATH, first call "
                "lm_eval_claimtasks.harness.registration.install()."
            )
        self.sampler = _FixedShots(self._shots())
        own_images = max(len(doc["images"]) for doc in self.test_docs())
        images = own_images + sum(len(shot["images"]) for shot in self.sampler)
        backend.check_kind(self.spec.name, images, bool(call.get("apply_chat_template")))
        self._decoding = backend.settle(self._read_decoding(backend.seed))
        self.has_probabilities = self._decoding.logprobs or self.config.repeats > 1
        self._choose_metrics()
        # The request cache is keyed by task name alone, so it serves stale prompts and images.
        system = self._escape(call.get("system_instruction"))
        self._call = call | {"cache_requests": False, "system_instruction": system}
        if call.get("apply_chat_template"):
            self._call["chat_template"] = backend.render_chat
        super().build_all_requests(**self._call)
        if not call.get("rank") and len(self.selected) < len(self.test_docs()):
            warn_of_missing_labels(self.spec.name, self.selected, self.test_docs())
        backend.check_lengths(self.instances)
        self._requests = {id(request.doc): request for request in self.instances}
        self.asked = self._asked(backend, call)

    def _read_decoding(self, seed: int) -> Decoding:
        given = self.config.generation_kwargs
        declared = {k: v for k, v in given.items() if k not in self._overrides}
        decoding = Decoding.read(declared, self._overrides, seed)
        return replace(decoding, chosen={*decoding.chosen, *self._own_generation_keys})

    def _asked(self, backend: Backend, call: Mapping[str, Any]) -> Asked:
        config, docs, shots = self.config, self.selected, self.sampler
        # The pack's version covers the parser and metrics, so a user's version cannot replace it.
        versions = (
            (self._pack or {}).get("metadata", {}).get("version"),
            config.metadata.get("version"),
        )
        uses_encoder = any(metric.startswith("bertscore") for metric in self.spec.metrics)
        return Asked(
            task=self.spec.name,
            version="/".join(dict.fromkeys(str(v) for v in versions if v is not None)),
            model=backend.model(self.options.model_id),
            data=provenance.data_of(self.loaded, docs, shots, bool(config.process_docs)),
            prompts=provenance.prompts_of(
                config, self._pack, self._render, docs, shots, call, type(self)
            ),
            decoding=replace(self._decoding, other=redacted(self._decoding.other)),
            usual_limit=self._usual.get("max_gen_toks"),
            labels=self.spec.setting.labels,
            follow_up=self.options.follow_up,
            repeats=config.repeats,
            filters=config.filter_list and provenance.digest_of(config.filter_list),
            scorers={"bertscore": self.options.bertscore_model} if uses_encoder else {},
        )

    def _render(self, doc: Doc, hook: Any) -> str:
        return str(hook(doc) if callable(hook) else self.resolve_field(doc, hook))

    def _shots(self) -> list[Doc]:
        if not (count := self.config.num_fewshot):
            return []
        shots = choose_shots(self.spec, self.options, self.loaded.split, count, self._shot_seed)
        declared = self.spec.benchmark.settings[self.spec.setting_name]
        if declared.explained and not self.spec.setting.explained:
            raise ClaimTasksError("Explained shots need gold graphs: keep one triplet metric.")
        self._pictures |= {picture.key: picture for picture in shots.pictures.values()}
        return [shots.doc(claim) for claim in shots.claims]

    def doc_to_text(self, doc: Doc, doc_to_text: Any = None) -> str:
        prompt: str = super().doc_to_text(self._escaped(doc), doc_to_text)
        if self.MULTIMODAL and prompt.count(IMAGE) != len(doc["images"]):
            raise ClaimTasksError(
                f"{self.spec.name}: the prompt must hold {IMAGE} {len(doc['images'])} time(s), "
                f"once for each image, and holds it {prompt.count(IMAGE)} time(s)."
            )
        if self.options.evidence == "none" and prompt.count(IMAGE) > doc["claim"].count(IMAGE):
            raise ClaimTasksError(
                f'{self.spec.name}: the prompt holds {IMAGE}, but claimtasks_evidence "none" sends '
                f"no image. In your doc_to_text, write {{% if images %}}{IMAGE}{{% endif %}}."
            )
        return prompt

    def doc_to_target(self, doc: Doc, doc_to_target: Any = None) -> Any:
        return super().doc_to_target(self._escaped(doc) if doc_to_target else doc, doc_to_target)

    def _escaped(self, doc: Doc) -> Doc:
        return {**doc, **{field: self._escape(doc[field]) for field in _TEXT_FIELDS}}

    def doc_to_image(self, doc: Doc, doc_to_image: Any = None) -> Any:
        return Visuals(self._pictures[key] for key in doc["images"])["visual"]

    def construct_requests(self, doc: Doc, ctx: Any, **kwargs: Any) -> Request:
        pictures = [self._pictures[key] for each in [*self.sampler, doc] for key in each["images"]]
        chat = bool(self._call.get("apply_chat_template"))
        return Request.of(doc, ctx, self._decoding, tuple(pictures), kwargs["metadata"], chat)

    def follow_up(self, request: Request, reply: Reply) -> Request | None:
        """The second turn, for a reply that leaves doubt."""
        answers = self.spec.setting.answers
        if not (self.options.follow_up and read_turn(reply, answers).needs_follow_up):
            return None
        assert self._backend, "Replies come only while the task is supervised."
        question, decoding = self._escape(follow_up_question(answers)), request.decoding
        if request.chat:
            said = self._escape(as_assistant_turn(reply))
            prompt = self._chat_prompt(request.doc, lambda c: continued_chat(c, said, question))
        else:
            said, claim = self._escape(reply.text.rstrip()), self._escape(request.doc["claim"])
            prompt = continued_text(request.prompt, said, question, claim)
            decoding = replace(decoding, until=("\n",))
        for each in (decoding, replace(decoding, limit=_TOKENS_FOR_ONE_WORD)):
            if self._backend.fits(follow_up := request.followed_by(prompt, each)):
                return follow_up
        log.warning(
            "%s, %s has no label: its reply leaves no room in the model's context for a follow-up.",
            *(self.spec.name, request.doc["id"]),
        )
        return None

    def _chat_prompt(self, doc: Doc, continued: Callable[[Chat], Chat]) -> Any:
        """The claim's chat as the harness builds it, with more turns before it is rendered."""
        call = self._call

        def render(chat: Chat, **_ignored: object) -> Any:
            return call["chat_template"](continued(chat), add_generation_prompt=True)

        return self.fewshot_context(
            doc,
            num_fewshot=self.config.num_fewshot or 0,
            system_instruction=call["system_instruction"],
            apply_chat_template=True,
            fewshot_as_multiturn=call.get("fewshot_as_multiturn", False),
            chat_template=render,
            gen_prefix=self.doc_to_prefix(doc),
        )

    def apply_filters(self) -> None:
        for request in self.instances:  # The harness adds copies to even out its processes.
            del request.resps[request.repeats :]
        super().apply_filters()

    def process_results(self, doc: Doc, results: Sequence[Any]) -> dict[str, Any]:
        texts = [str(text) for text in collapse(results)]
        request = self._requests.get(id(doc))
        replies = request.replies if request and request.replies else [*map(Reply, texts)]
        filtered = (texts or [""]) if self.config.filter_list else ()
        answers = self.spec.setting.answers
        record = Record.from_replies(claim_from_doc(doc), replies, answers, filtered)
        return self.aggregator.items(record)
