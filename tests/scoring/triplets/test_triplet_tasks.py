"""All triplet metrics through the harness, on WordNet and a real BERTScore model."""

import pytest
from support import Oracle, evaluate
from triplet_cases import need_wordnet

from lm_eval_claimtasks.core.errors import ClaimTasksError

TASK = "claimsynth_ctt_explain"


def test_a_perfect_explanation_scores_the_maximum_and_a_missing_one_zero(server, generated):
    need_wordnet()
    oracle = Oracle(generated)
    # A chart's four claims come together, so half of each chart's get only the label.
    server.answer = lambda seen: (
        oracle(seen).rpartition("\n")[2] if len(server.seen) % 2 else oracle(seen)
    )
    results = evaluate(server, generated, TASK, {"bertscore_model": "roberta-base"})
    row = results["results"][TASK]
    for metric in ("bleu", "meteor", "rouge_l", "bertscore", "triplet_f1", "triplet_parse_rate"):
        assert row[f"{metric},none"] == pytest.approx(0.5, abs=1e-3)
        assert row[f"{metric}_stderr,none"] < 1e-3
    assert row["acc,none"] == 1 and 0.5 < row["bertscore_all_pairs,none"] < 1
    assert "bertscore:roberta-base" in results["configs"][TASK]["metadata"]["signature"]


def test_a_missing_bertscore_model_is_found_before_inference(server, generated, tmp_path):
    with pytest.raises(ClaimTasksError, match="claimtasks_skip_metrics"):
        evaluate(server, generated, TASK, {"bertscore_model": f"{tmp_path}:3"})
    assert server.seen == []
