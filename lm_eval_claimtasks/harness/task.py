"""The Task class that every YAML of the pack names."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask

from lm_eval_claimtasks.benchmarks.catalog import TaskSpec
from lm_eval_claimtasks.benchmarks.loading import claim_from_doc, load
from lm_eval_claimtasks.benchmarks.shots import choose_shots
from lm_eval_claimtasks.claims import IMAGE, Doc
from lm_eval_claimtasks.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.harness import registration
from lm_eval_claimtasks.harness.aggregation import Aggregator
from lm_eval_claimtasks.harness.backend import Backend
from lm_eval_claimtasks.harness.markup import Escaper
from lm_eval_claimtasks.harness.visuals import Visuals
from lm_eval_claimtasks.options import Options, is_meant_for_us
from lm_eval_claimtasks.replies import Reply
from lm_eval_claimtasks.scoring.records import Record

registration.install()  # For an interpreter that did not run the `.pth` file.

_TEXT_FIELDS = ("claim", "caption", "table", "context", "reference")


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

    def __init__(self, config: dict[str, Any]) -> None:
        given = config.get("metadata") or {}
        self.options = Options.from_metadata(given)
        self.spec = TaskSpec.from_config(config).with_options(self.options)
        self.setting = self.spec.setting
        self.MULTIMODAL = self.setting.images > 0
        self.backend: Backend | None = None
        self.sampler = _FixedShots()
        self.selected: Sequence[Doc] = ()
        self.shot_seed = 0
        self.used_chat = False
        self.system_instruction: str | None = None
        self._escape = Escaper([IMAGE] if self.MULTIMODAL else [])
        # The rest is --model_args, which the harness would write into the results, keys and all.
        metadata = {k: v for k, v in given.items() if k == "version" or is_meant_for_us(k)}
        stock = {key: value for key, value in config.items() if key != "class"}
        super().__init__(config=stock | {"metadata": metadata, "metric_list": []})
        self.config.metric_list = [{"metric": metric} for metric in self.spec.metrics]
        scorer = self.spec.triplet_scorer(self.options)
        self.aggregator = Aggregator(self.spec.metrics, self.setting.labels, scorer)
        self._aggregation_list = self.aggregator.functions()
        self._higher_is_better = {m: m != "first_image_rate" or None for m in self.spec.metrics}

    def download(self, *_args: Any, **_kwargs: Any) -> None:
        self.loaded = load(self.spec, self.options)
        self._pictures = {picture.key: picture for picture in self.loaded.pictures.values()}
        docs = [self.loaded.doc(claim) for claim in self.loaded.claims]
        if self.config.process_docs:
            from datasets import Dataset

            docs = list(self.config.process_docs(Dataset.from_list(docs)))
        self.dataset = {self.spec.split: Docs(docs)}

    def test_docs(self) -> Docs:
        return self.dataset[self.spec.split]

    def fewshot_docs(self) -> None:
        """Shots are chosen when requests are built, once their number is known."""

    def set_fewshot_seed(self, seed: int | None = None) -> None:
        self.shot_seed = seed or 0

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
        # A block for each rank. The harness deals claims in turn, which spreads each chart out.
        block = range(count * rank // world_size, count * (rank + 1) // world_size)
        return ((index, self.selected[index]) for index in block)

    def build_all_requests(self, **kwargs: Any) -> None:
        self.sampler = _FixedShots(self._shots())
        self.used_chat = bool(kwargs.get("apply_chat_template"))
        self.system_instruction = kwargs.get("system_instruction")
        if self.backend:
            images = self.setting.images * (1 + len(self.sampler))
            self.backend.check_kind(self.spec.name, images, self.used_chat)
            self._escape = self.backend.escaper
        kwargs["system_instruction"] = self._escape(self.system_instruction)
        # The request cache is keyed by task name alone, so it serves stale prompts and images.
        super().build_all_requests(**kwargs | {"cache_requests": False})
        if self.backend:
            self.backend.check_lengths(self.instances)

    def _shots(self) -> list[Doc]:
        if not (count := self.config.num_fewshot):
            return []
        shots = choose_shots(self.spec, self.options, self.loaded.split, count, self.shot_seed)
        if self.config.dataset_name.endswith("_explain") and not self.setting.explained:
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
        return prompt

    def doc_to_target(self, doc: Doc, doc_to_target: Any = None) -> Any:
        return super().doc_to_target(self._escaped(doc) if doc_to_target else doc, doc_to_target)

    def unescaped_prompt(self) -> Callable[[Doc], str]:
        """The prompt hook, without what depends on the backend."""
        return partial(ConfigurableTask.doc_to_text, self)

    def _escaped(self, doc: Doc) -> Doc:
        return {**doc, **{field: self._escape(doc[field]) for field in _TEXT_FIELDS}}

    def doc_to_image(self, doc: Doc, doc_to_image: Any = None) -> Any:
        return self._visuals([doc])["visual"]

    def _visuals(self, docs: Sequence[Doc]) -> Visuals:
        return Visuals(self._pictures[key] for doc in docs for key in doc["images"])

    def construct_requests(self, doc: Doc, ctx: Any, **kwargs: Any) -> Any:
        arguments: tuple[Any, ...] = ctx, deepcopy(self.config.generation_kwargs)
        if self.MULTIMODAL:
            arguments += (self._visuals([*self.sampler, doc]),)
        return Instance("generate_until", doc, arguments, 0, kwargs.get("metadata", (None,) * 3))

    def process_results(self, doc: Doc, results: Sequence[str]) -> dict[str, Any]:
        if "bypass" in self._aggregation_list:  # --predict_only
            return {"bypass": 0}
        record = Record.from_replies(
            claim_from_doc(doc), [Reply(str(results[0]))], self.setting.answers
        )
        return self.aggregator.items(record)
