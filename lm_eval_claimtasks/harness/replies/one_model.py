"""The checks that all of a run's replies come from one model."""

import time

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.backends.base import Backend

_SECONDS_BETWEEN_READINGS = 5


class TwoModelsError(ClaimTasksError):
    """The run would have mixed the replies of two models."""


class OneModel:
    """What a server has said of its model so far, in its responses and in its model list."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.name: str | None = None
        self.weights = backend.served_weights
        self._weights_read_at = time.monotonic()

    def check_name(self, reply: Reply) -> None:
        """A reply that names no model agrees with any."""
        self.name = self.name or reply.served_model
        if reply.served_model not in (None, "", self.name):
            raise TwoModelsError(
                f"Some replies for {self._backend.model_name} name the model {self.name!r} and "
                f"others {reply.served_model!r}. One score cannot mix two models."
            )

    @property
    def weights_are_due(self) -> bool:
        return time.monotonic() - self._weights_read_at >= _SECONDS_BETWEEN_READINGS

    def check_weights(self) -> bool:
        """Read the model list again. False if it says nothing, as when the server is down."""
        listed = self._backend.served_weights
        self._weights_read_at = time.monotonic()
        if listed not in (None, self.weights):
            raise TwoModelsError(
                f"The server's weights for {self._backend.model_name} changed from "
                f"{self.weights!r} to {listed!r} during the run. One score cannot mix two models."
            )
        return listed is not None
