"""`hf-multimodal-cached` as a backend for our tasks."""

from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.backends.base import Done
from lm_eval_claimtasks.harness.backends.hf import HFBackend
from lm_eval_claimtasks.harness.requests.request import Request


class CachedBackend(HFBackend):
    def _converse(self, requests: list[Request], done: Done) -> None:
        """A follow-up is answered at once, while its first turn is still cached."""
        latest_turns = list(requests)

        def finished(index: int, reply: Reply) -> Request | None:
            follow_up = done(latest_turns[index], reply)
            if follow_up is None:
                return None
            latest_turns[index] = follow_up
            return follow_up.seeded()

        self.lm.answer([request.seeded() for request in requests], finished)
