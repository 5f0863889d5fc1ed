import subprocess
import sys

import pytest
from direct_scores import direct_word_scores, largest_difference
from hypothesis import given, settings
from triplet_cases import need_wordnet, runs

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.scoring.triplets.overlap import TripletScorer

A, B, C = ("sea level", "rose by", "9 cm"), ("ice", "fell in", "2012"), ("heat", "is", "high")
BASIC = ("bleu", "rouge_l", "triplet_f1", "triplet_parse_rate")


@pytest.mark.parametrize("metric", ["bleu", "meteor", "rouge_l"])
def test_values_equal_the_libraries(metric):
    if metric == "meteor":
        need_wordnet()

    @settings(derandomize=True, database=None, deadline=None, max_examples=60)
    @given(runs(4))
    def check(run):
        ours = TripletScorer([metric]).score(*run)
        assert largest_difference(ours, direct_word_scores(*run, [metric])) < 1e-12

    check()


def test_meteor_credits_a_synonym():
    need_wordnet()
    predicted = [[("heat", "is", "high")], [("chair", "is", "high")]]
    synonym, other = TripletScorer(["meteor"]).score(predicted, [[("warmth", "is", "high")]] * 2)
    assert synonym["meteor"] > other["meteor"]


def test_a_perfect_answer_scores_one_and_no_answer_zero():
    perfect, silent = TripletScorer(BASIC).score([[C, B, A], []], [[A, B, C]] * 2)
    assert perfect == dict.fromkeys(BASIC, 1.0)
    assert silent == dict.fromkeys(BASIC, 0.0)


def test_exact_f1_is_over_sets_and_the_mean_is_over_the_list():
    [scores] = TripletScorer(BASIC).score([[A, A, C]], [[A, B]])
    assert scores["triplet_f1"] == 0.5
    assert scores["rouge_l"] == pytest.approx(2 / 3)


def test_an_empty_gold_graph_matches_nothing():
    [scores] = TripletScorer(BASIC).score([[A]], [[]])
    assert scores == dict.fromkeys(BASIC, 0.0) | {"triplet_parse_rate": 1.0}


def test_an_unknown_metric_is_refused():
    with pytest.raises(ClaimTasksError, match="rougeL"):
        TripletScorer(["bleu", "rougeL"])


def test_a_bare_install_scores_what_it_can_and_names_all_that_is_missing():
    script = """
import sys
from lm_eval_claimtasks.scoring.triplets.overlap import TripletScorer
assert not {"torch", "nltk", "lm_eval"} & set(sys.modules)
import nltk
nltk.data.path.clear()
sys.modules["torch"] = None
print(TripletScorer(["bleu", "rouge_l"]).score([[("a", "b", "c")]], [[("a", "b", "c")]]))
TripletScorer().prepare()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[{'bleu': 1.0, 'rouge_l': 1.0}]\n"
    for advice in (
        "nltk.downloader wordnet",
        """--metadata '{"claimtasks_skip_metrics": "meteor"}'""",
        "lm-eval-claimtasks[hf]",
        """--metadata '{"claimtasks_skip_metrics": "bertscore,bertscore_all_pairs"}'""",
    ):
        assert advice in done.stderr
