"""A reply that leaves doubt gets one more turn, and its answer is recorded like any other."""

import json
import math
from dataclasses import dataclass, field

import pytest
from chat_server import Raw, completion
from lm_eval.api.model import LM
from support import FAST_TRIPLETS, Oracle, about, evaluate, own_task

from lm_eval_claimtasks.core.errors import ClaimTasksError

TASK = "climateviz_ct"
QUESTION = "What is your verdict: support, refute or NEI?\nAnswer in one word."
PROSE = "The line falls, which goes against it."


def is_follow_up(seen):
    return seen.turns[-1][1].startswith("What is your")


def in_two_turns(first, second):
    return lambda seen: second if is_follow_up(seen) else first


def score(results, metric, task=TASK):
    return results["results"][task][f"{metric},none"]


def test_the_same_conversation_goes_on_with_its_images(server, generated):
    first = completion(f"<think>Hm.</think>{PROSE} <image>", usage=(100, 10))
    server.answer = in_two_turns(first, completion("Refute.", usage=(120, 2)))
    results = evaluate(server, generated, TASK, limit=1, num_fewshot=1)
    one, two = server.seen
    assert two.turns == [*one.turns, ("assistant", f"{PROSE} <image>"), ("user", QUESTION)]
    assert two.images == one.images and len(one.images) == 2 and two.settings == one.settings
    (sample,) = results["samples"][TASK]
    assert (sample["prediction"], sample["label_source"]) == ("refute", "follow_up")
    assert sample["follow_up"] == "Refute." and PROSE in sample["filtered_resps"][0]
    assert score(results, "follow_up_rate") == score(results, "parse_rate") == 1
    for usage in (sample["usage"], about(results, TASK)["usage"]):
        assert (usage["prompt_tokens"], usage["completion_tokens"]) == (220, 12)
    assert about(results, TASK)["follow_up_question"] == QUESTION


@pytest.mark.parametrize(
    ("first", "requests", "label", "source"),
    [
        ("support", 1, "support", "asked_format"),
        ("The line rises.\nAnswer: support", 1, "support", "answer_line"),
        (completion("The line rises, and", "length"), 1, None, None),
        (completion("support\n\nIt would be refute if", "length"), 2, "NEI", "follow_up"),
        ("", 2, "NEI", "follow_up"),
    ],
)
def test_which_replies_are_followed_up(server, generated, first, requests, label, source):
    server.answer = in_two_turns(first, "NEI")
    (sample,) = evaluate(server, generated, TASK, limit=1)["samples"][TASK]
    assert len(server.seen) == requests and all(text for _, text in server.seen[-1].turns)
    assert (sample["prediction"], sample["label_source"]) == (label, source)


def test_there_is_only_one_follow_up(server, generated):
    server.answer = lambda seen: PROSE
    results = evaluate(server, generated, TASK, limit=3)
    assert len(server.seen) == 6
    assert score(results, "parse_rate") == score(results, "follow_up_rate") == 0
    assert {(s["label_source"], s["follow_up"]) for s in results["samples"][TASK]} == {
        (None, PROSE)
    }


def test_asking_once_is_a_signed_choice_that_shares_the_first_replies(server, generated, tmp_path):
    server.answer = in_two_turns(PROSE, "refute")
    more = {"limit": 3, "use_cache": str(tmp_path / "cache")}
    once = evaluate(server, generated, TASK, {"follow_up": False}, **more)
    assert len(server.seen) == 3 and score(once, "parse_rate") == 0
    twice = evaluate(server, generated, TASK, **more)
    again = evaluate(server, generated, TASK, **more)
    assert [is_follow_up(seen) for seen in server.seen] == [False] * 3 + [True] * 3
    assert score(twice, "follow_up_rate") == score(again, "follow_up_rate") == 1
    once, twice, again = (about(each, TASK) for each in (once, twice, again))
    assert [each["resumed"] for each in (once, twice, again)] == [0, 3, 6]
    assert (once["choices"], twice["choices"]) == (["no follow-up"], [])
    assert once["signature"] != twice["signature"]
    assert (once["board"], once["notes"]) == (twice["board"], twice["notes"])


def test_each_draw_is_followed_up_and_the_votes_are_probabilities(server, generated, tmp_path):
    verdicts = iter(["refute", "NEI", "refute", "Hm."])
    server.answer = lambda seen: next(verdicts) if is_follow_up(seen) else PROSE
    task = own_task(tmp_path, "repeats: 4")
    results = evaluate(server, generated, task, limit=1, gen_kwargs="temperature=1")
    (sample,) = results["samples"][TASK]
    assert sample["votes"] == ["refute", "NEI", "refute", None]
    assert (sample["prediction"], sample["follow_up"]) == ("refute", "refute")
    assert sample["probabilities"] == {"support": 0, "refute": 2 / 3, "NEI": 1 / 3}
    assert len({seen.settings["seed"] for seen in server.seen if is_follow_up(seen)}) == 4


def test_an_explanations_triplets_come_from_the_first_reply(server, generated):
    oracle, task = Oracle(generated), "climateviz_ct_explain"
    server.answer = lambda seen: (
        "NEI" if is_follow_up(seen) else oracle(seen).partition("### Fact-Checking")[0]
    )
    results = evaluate(server, generated, task, FAST_TRIPLETS, limit=2)
    assert score(results, "follow_up_rate", task) == score(results, "triplet_f1", task) == 1


def test_a_prefix_and_a_system_turn_stay_in_the_conversation(server, generated, tmp_path):
    server.answer = in_two_turns(PROSE, "refute")
    task = own_task(tmp_path, "gen_prefix: 'Well,'")
    evaluate(server, generated, task, limit=1, system_instruction="Be brief.")
    system, user, _prefix = server.seen[0].turns
    assert server.seen[1].turns == [
        system,
        user,
        ("assistant", f"Well, {PROSE}"),
        ("user", QUESTION),
    ]


def test_a_failed_follow_up_stops_the_run_or_marks_it(server, generated):
    server.answer = in_two_turns(PROSE, Raw({"error": "no"}, 400))
    with pytest.raises(ClaimTasksError, match="400"):
        evaluate(server, generated, TASK, limit=1)
    results = evaluate(server, generated, TASK, {"count_failed_as_wrong": True}, limit=2)
    assert "2 failed requests scored as wrong" in about(results, TASK)["notes"]


@dataclass
class BaseModel(LM):
    """It answers, and then makes up another claim."""

    asked: list = field(default_factory=list)
    loglikelihood = loglikelihood_rolling = None

    def __post_init__(self):
        super().__init__()

    def generate_until(self, requests):
        self.asked += [request.args for request in requests]
        invented = " refute\n\nClaim: It snowed.\nAnswer: support"
        return [" refute" if request.args[1]["until"] else invented for request in requests]


def test_a_base_model_is_asked_about_the_real_claim_again(generated):
    model, task = BaseModel(), "climateviz_tt"
    results = evaluate(None, generated, task, model=model, apply_chat_template=False, limit=1)
    (first, _), (second, settings) = model.asked
    (sample,) = results["samples"][task]
    assert second.startswith(f"{first} refute\n") and settings["until"] == ["\n"]
    assert second.endswith(f"{QUESTION}\nClaim: {sample['doc']['claim']}\nAnswer:")
    assert (sample["prediction"], sample["label_source"]) == ("refute", "follow_up")


def with_logprobs(text, **alternatives):
    top = [{"token": token, "logprob": math.log(p)} for token, p in alternatives.items()]
    raw = completion(text)
    content = [{"token": text, "logprob": top[0]["logprob"], "top_logprobs": top}]
    raw.body["choices"][0]["logprobs"] = {"content": content}
    return raw


def test_probabilities_come_from_the_turn_with_the_label_and_are_cached(
    server, generated, tmp_path
):
    server.answer = in_two_turns(
        with_logprobs("Hm", Hm=0.5, support=0.4),
        with_logprobs("refute", refute=0.4, Refute=0.2, support=0.2, Hm=0.1),
    )
    more = {"limit": 2, "gen_kwargs": "logprobs=True", "use_cache": str(tmp_path / "cache")}
    for _ in range(2):
        results = evaluate(server, generated, TASK, **more)
        for sample in json.loads(json.dumps(results["samples"][TASK])):
            expected = {"support": 0.25, "refute": 0.75, "NEI": 0}
            assert sample["probabilities"] == pytest.approx(expected)
        assert len(server.seen) == 4 and 0 < score(results, "brier") < 2


def test_a_backend_without_logprobs_is_refused_at_its_first_reply(server, generated):
    with pytest.raises(ClaimTasksError, match="without log-probabilities"):
        evaluate(server, generated, TASK, gen_kwargs="logprobs=True")
    assert len(server.seen) == 1
