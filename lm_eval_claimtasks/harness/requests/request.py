"""A request of one of our tasks, and the draws that are made for it."""

from dataclasses import dataclass, field, replace
from typing import Any

from lm_eval.api.instance import Instance

from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.requests.visuals import Visuals
from lm_eval_claimtasks.harness.results.redaction import redacted


@dataclass(eq=False, kw_only=True)
class Request(Instance):
    decoding: Decoding
    pictures: tuple[Picture, ...]
    chat: bool = False
    """Whether a chat template wrote the prompt."""
    draw: int = 0
    """Which of the task's `repeats` this is."""
    follows: "Request | None" = None
    """For a follow-up, the request whose reply left doubt. It has the same pictures."""
    replies: list[Reply] = field(default_factory=list)

    # By identity: the harness's own requests compare by value, and cannot be hashed.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @classmethod
    def of(
        cls,
        doc: Any,
        prompt: Any,
        decoding: Decoding,
        pictures: tuple[Picture, ...] = (),
        metadata: tuple[Any, ...] = (None, None, 1),
        chat: bool = False,
    ) -> "Request":
        images = [Visuals(pictures)] if pictures else []
        stock = "generate_until", doc, (prompt, redacted(decoding.gen_kwargs()), *images), 0
        return cls(*stock, metadata, decoding=decoding, pictures=pictures, chat=chat)

    @property
    def prompt(self) -> Any:
        return self.args[0]

    @property
    def image_keys(self) -> tuple[str, ...]:
        return tuple(picture.key for picture in self.pictures)

    def followed_by(self, prompt: Any, decoding: Decoding) -> "Request":
        """The request for a second turn, given the prompt of the whole conversation."""
        follow_up = Request.of(self.doc, prompt, decoding, self.pictures, self.metadata, self.chat)
        return replace(follow_up, draw=self.draw, follows=self)

    def seeded(self) -> "Request":
        """For a local model: if it samples, with a seed that depends on this draw alone."""
        if not self.decoding.is_sampled:
            return self
        seed = self.decoding.seed_for(self.prompt, self.image_keys, self.draw)
        arguments = self.prompt, self.args[1] | {"seed": seed}, *self.args[2:]
        return replace(self, arguments=arguments)  # type: ignore[call-arg]
