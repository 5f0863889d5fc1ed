"""The `LM` class in docs/local-backends.md, as it stands on the page."""

import re

import pytest
from support import ROOT, evaluate, loaded

from lm_eval_claimtasks.core.errors import ClaimTasksError

TASK = "climateviz_ct"


@pytest.fixture
def page():
    """The block's names, without its own run, which tests/project/test_docs.py makes."""
    text = (ROOT / "docs/local-backends.md").read_text()
    (code,) = re.findall(r"^```python\n(.*?)^results = ", text, re.MULTILINE | re.DOTALL)
    exec(code, names := {})
    return names


def test_each_claim_and_follow_up_comes_with_its_own_chart(page, generated):
    task = loaded(TASK, generated)
    docs = [task.doc(claim) for claim in task.claims]
    pixels = {each.key: each.open().tobytes() for each in task.pictures.values()}

    def verify(turns, images):
        if len(turns) == 1:
            return "Let me see."
        assert [turn["role"] for turn in turns] == ["user", "assistant", "user"]
        seen = images[0].tobytes()
        own = (doc for doc in docs if pixels[doc["images"][0]] == seen)
        return next(doc["label"] for doc in own if doc["claim"] in turns[0]["content"])

    page["verify"] = verify
    scores = evaluate(None, generated, TASK, model=page["Pipeline"](), limit=9)["results"][TASK]
    assert scores["acc,none"] == scores["follow_up_rate,none"] == 1


def test_an_interrupted_run_keeps_its_replies_to_images(page, generated, tmp_path):
    calls = []

    def verify(turns, images):
        calls.append(turns)
        if len(calls) == 4:
            raise MemoryError
        return "support"

    page["verify"] = verify
    more = {"model": page["Pipeline"](), "limit": 5, "use_cache": str(tmp_path / "c")}
    with pytest.raises(MemoryError):
        evaluate(None, generated, TASK, **more)
    evaluate(None, generated, TASK, **more)
    assert len(calls) == 6


def test_a_reply_that_is_not_text_and_missing_logprobs_are_refused(page, generated):
    more = {"model": page["Pipeline"](), "limit": 2}
    with pytest.raises(ClaimTasksError, match="without log-probabilities"):
        evaluate(None, generated, TASK, gen_kwargs="logprobs=True", **more)
    page["verify"] = lambda turns, images: None
    with pytest.raises(ClaimTasksError, match="one string for each of its 2 requests"):
        evaluate(None, generated, TASK, **more)
