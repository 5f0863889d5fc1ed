"""`hf-multimodal-cached` as a backend for our tasks."""

from lm_eval_claimtasks.harness.backends.base import Done
from lm_eval_claimtasks.harness.backends.hf import HFBackend
from lm_eval_claimtasks.harness.requests.request import Request


class CachedBackend(HFBackend):
    def _ask(self, requests: list[Request], done: Done) -> None:
        for index, reply in self.lm.replies([request.seeded() for request in requests]):
            done(requests[index], reply)
