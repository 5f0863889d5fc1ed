"""The `lm_eval` command, noting each image and reply in $EVENTS and dying at $KILL_AT_IMAGE."""

import os
import signal
from pathlib import Path

from lm_eval.__main__ import cli_evaluate

from lm_eval_claimtasks.engines.vlm.tower import Tower
from lm_eval_claimtasks.harness.backends.cached.model import CachedMultimodalLM

EVENTS = Path(os.environ["EVENTS"])


def noting(event, method):
    def noted(*args):
        with EVENTS.open("a") as file:
            file.write(event + "\n")
        if str(EVENTS.read_text().count("image")) == os.environ.get("KILL_AT_IMAGE"):
            os.kill(os.getpid(), signal.SIGKILL)
        return method(*args)

    return noted


Tower.inputs = noting("image", Tower.inputs)
CachedMultimodalLM._reply = noting("reply", CachedMultimodalLM._reply)
cli_evaluate()
