"""The interface through which our tasks identify, check and ask any harness model."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from more_itertools import map_reduce

from lm_eval_claimtasks.core.asked import Model
from lm_eval_claimtasks.core.claims import IMAGE
from lm_eval_claimtasks.core.decoding import DEFAULT_SEED, Decoding
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.backends import chat_template, model_identity, setting_checks
from lm_eval_claimtasks.harness.backends.asking import Done, ask_for_text, by_evidence, kind_of
from lm_eval_claimtasks.harness.backends.lengths import LengthCheck
from lm_eval_claimtasks.harness.backends.model_identity import SIZE_OPTIONS
from lm_eval_claimtasks.harness.backends.weights import Weights, cached_commits
from lm_eval_claimtasks.harness.hooks.invocation import Invocation
from lm_eval_claimtasks.harness.requests.markup import Escaper
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.results.redaction import redacted, shown_address

__all__ = ["Backend", "Done"]


class Backend:
    """Works with any harness model. Subclasses know more about one kind of model."""

    requests_at_once = 1
    """How many requests a caller should hand over together, at the least."""

    def __init__(self, lm: Any, invocation: Invocation) -> None:
        self.lm = lm
        self.given = invocation.model_args
        seeds = self.given.get("seed"), invocation.seed, self._own_seed()
        self.seed = next(seed for seed in seeds if seed is not None)
        self.tolerates_failures = False
        self.last_failure = ""
        # Not `getattr`: a lazy tokenizer would start a download that the run has no use for.
        self.tokenizer = vars(lm).get("tokenizer")
        self._lengths = LengthCheck(lm)

    def _own_seed(self) -> int:
        return DEFAULT_SEED

    # Which model this is.

    @cached_property
    def model_name(self) -> str:
        return model_identity.name_of(self.lm, self._arguments())

    def model(self, model_id: str | None) -> Model:
        return Model(
            name=self.model_name,
            place=model_id or self._place,
            settings=model_identity.identifying_settings(self._arguments()),
            image_limits=model_identity.as_json(self.image_limits()),
            template=model_identity.template_settings(self.lm, self.template_args()),
        )

    def _arguments(self) -> dict[str, Any]:
        """What the model was made with: `--model_args`, or else its own text attributes."""
        if self.given:
            return dict(self.given)
        return {name: value for name, value in vars(self.lm).items() if isinstance(value, str)}

    @cached_property
    def _place(self) -> str:
        if address := self.given.get("base_url"):
            return shown_address(address)
        return self._weights.place if self._weights else ""

    @cached_property
    def _weights(self) -> Weights | None:
        """None for a model behind a server, and for one of which nothing is known."""
        if not self.given or self.given.get("base_url") or hasattr(self.lm, "base_url"):
            return None
        commits = cached_commits(self.model_name, self.given.get("revision"))
        return Weights(list(self.given.values()), commits, marks_in_0_2=[])

    @property
    def former_place(self) -> str | None:
        """Where 0.2.0 stored this model's replies, if they are certain to be this model's."""
        return self._weights.former_place if self._weights else None

    @property
    def hub_commits(self) -> Sequence[str]:
        """Of the model, its adapter and its tokenizer, for those that came from the hub."""
        return self._weights.commits if self._weights else []

    @property
    def served_weights(self) -> str | None:
        """What a server's model list says of the weights behind the model's name, if anything."""
        return None

    @property
    def is_identifiable(self) -> bool:
        """False for a self-hosted server that could change its weights undetected."""
        return True

    def image_limits(self) -> dict[str, Any]:
        return {name: value for name in SIZE_OPTIONS if (value := getattr(self.lm, name, None))}

    # How prompts are written.

    def template_args(self) -> dict[str, Any]:
        return chat_template.template_arguments(self.lm, self.given)

    @cached_property
    def escaper(self) -> Escaper:
        added = getattr(self.tokenizer, "added_tokens_decoder", None)
        reserved = [str(token) for token in added.values()] if isinstance(added, dict) else []
        return Escaper([*reserved, IMAGE] if getattr(self.lm, "MULTIMODAL", False) else reserved)

    @property
    def has_chat_template(self) -> bool:
        return bool(self._template_source)

    @cached_property
    def _template_source(self) -> str:
        return chat_template.template_source(self.lm, self.tokenizer)

    def templating(self) -> AbstractContextManager[None]:
        """Within this, the chat template gets its arguments from `--model_args`."""
        return chat_template.passing_arguments(self.lm, self.template_args())

    def render_chat(self, turns: chat_template.Turns, add_generation_prompt: bool = True) -> Any:
        """The model's `apply_chat_template`, with a short error for turns that it does not take."""
        if turns[0]["role"] == "system" and self._drops_system_turns:
            raise ClaimTasksError(
                "The model's chat template takes no system turn. Remove --system_instruction and "
                "the task's `description`, or move their text to `doc_to_text` in your own YAML."
            )
        return chat_template.render(self.lm, turns, add_generation_prompt)

    @cached_property
    def _drops_system_turns(self) -> bool:
        return bool(self._template_source) and not chat_template.keeps_system_turn(self.lm)

    def prompt_key(self, request: Request) -> object:
        """The prompt as part of a cache key. It is marked if 0.2.0 tokenised it differently."""
        return request.prompt

    # What is checked before inference.

    def settle(self, decoding: Decoding) -> Decoding:
        """The decoding that the backend will use. Raises if a setting cannot take effect."""
        setting_checks.refuse_limit_in_model_args(self.given, decoding)
        return self._settle(decoding)

    def _settle(self, decoding: Decoding) -> Decoding:
        return setting_checks.local_decoding(decoding)

    def sent(self, decoding: Decoding) -> dict[str, Any]:
        """The settings as the model gets them."""
        seed = {"seed": decoding.seed} if decoding.is_sampled else {}
        return redacted(decoding.gen_kwargs() | seed | self.template_args())

    def check_kind(self, task: str, images: int, chat: bool) -> None:
        """Refuse a task or an argument that the backend would crash on, ignore or drop."""
        max_images = self.given.get("max_images") or self._most_images()
        setting_checks.refuse_too_many_images(task, images, max_images)
        chat_template.refuse_unread_arguments(self.template_args(), self._template_source, chat)

    def _most_images(self) -> int | None:
        return getattr(self.lm, "max_images", None)

    def check_lengths(self, requests: Sequence[Request]) -> None:
        if self.tokenizer is not None and hasattr(self.lm, "tok_encode"):
            self._lengths.refuse_overlong(requests)

    def fits(self, request: Request) -> bool:
        """Whether the prompt and its longest reply fit the model's context, where that is known."""
        try:
            self.check_lengths([request])
        except ClaimTasksError:
            return False
        return True

    # How it is asked.

    def ask(self, requests: Sequence[Request], done: Done) -> None:
        """Call `done` once for each request, as soon as its reply is there."""
        end = model_identity.think_end(self.lm)
        self._converse(
            by_evidence(requests),
            lambda request, reply: done(request, reply.with_reasoning_split_at(end)),
        )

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
        for alike in map_reduce(requests, kind_of).values():
            ask_for_text(self.lm, alike, done)
