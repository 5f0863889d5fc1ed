import json
import re
import shutil

import pytest
from chat_server import ChatServer, completion
from in_process import (
    TASKS,
    as_json,
    claimtasks,
    copy_with,
    logged_run,
    refusal,
    results,
    samples,
    samples_file,
)
from support import write_csv

pytestmark = pytest.mark.slow


def test_it_gives_second_minus_first_for_every_metric(runs):
    found = as_json("compare", runs / "weak", runs / "strong")
    weak, strong = (results(runs / name)["results"] for name in ("weak", "strong"))
    assert set(found) == set(TASKS) and "bleu" in found["climateviz_ctt_explain"]
    for task, gaps in found.items():
        for metric, gap in gaps.items():
            a, b = weak[task][f"{metric},none"], strong[task][f"{metric},none"]
            assert gap["difference"] == (None if "N/A" in (a, b) else pytest.approx(b - a))
    gap = found["climateviz_ct"]["acc"]
    assert gap["low"] < gap["difference"] < gap["high"] and 0 < gap["p"] <= 1


def test_it_names_the_models_and_writes_the_difference_one_way(runs):
    both = "compare", runs / "weak", runs / "strong", "--task", "climateviz_ct"
    points = f"{100 * as_json(*both)['climateviz_ct']['acc']['difference']:+.1f}"
    _title, header, _rule, acc, *_, verdict = claimtasks(*both).out.strip().splitlines()
    assert header.split()[1:3] == ["weak", "strong"] and points in acc.split()
    assert f"{points} points" in verdict and "signatures" not in verdict


def test_it_takes_two_settings_and_refuses_other_claims(runs):
    both = "compare", runs / "weak", runs / "strong", "--task", "climateviz_ct", "--task"
    said = claimtasks(*both, "climateviz_ctt_explain").out
    assert "climateviz_ct vs climateviz_ctt_explain" in said
    assert "). The signatures differ in data, prompt" in said
    assert "different claims" in refusal(*both, "sciclaimeval_test")


def test_a_pilot_is_compared_with_a_whole_run_on_their_common_claims(runs, pilot):
    ids = {line["doc"]["id"] for line in samples(pilot, "climateviz_ct")}
    whole = samples(runs / "weak", "climateviz_ct")
    wrong = sum(not line["acc"] for line in whole if line["doc"]["id"] in ids)
    gap = as_json("compare", runs / "weak", pilot)["climateviz_ct"]["acc"]
    assert (gap["claims"], gap["fixed"], gap["broken"]) == (12, wrong, 0) and wrong
    assert gap["difference"] == pytest.approx(wrong / 12)
    said = claimtasks("compare", pilot, runs / "weak").out
    assert "12 claims that the runs have in common: strong has 12 and weak has 24" in said
    assert f"0 fixed and {wrong} broken" in said and "differ in claims" not in said


def test_a_metric_of_one_label_on_few_clusters(runs, pilot):
    both = "compare", runs / "weak", pilot, "--metric"
    assert list(as_json(*both, "recall_refute,acc")["climateviz_ct"]) == ["recall_refute", "acc"]
    assert re.search(r"on [1-5] clusters?: too few to tell", claimtasks(*both, "recall_refute").out)
    assert "There is no auroc" in refusal(*both, "auroc")


@pytest.mark.parametrize(
    ("fixed", "broken", "expected"),
    [
        (6, 2, r"a gap of this size needs about ([\d,]+) claims; the split has 1,000"),
        (7, 6, r"needs about ([\d,]+) claims, so the split has too few \(1,000\)"),
    ],
)
def test_it_says_how_many_claims_would_settle_a_gap(tmp_path, fixed, broken, expected):
    labels = "support", "refute"
    rows = [{"id": n, "claim": f"Claim {n}", "label": labels[n % 2]} for n in range(1000)]
    write_csv(tmp_path / "claims.csv", rows)
    for name, wrong in {"a.csv": range(fixed), "b.csv": range(50, 50 + broken)}.items():
        said = [{"id": n, "prediction": labels[(n + (n in wrong)) % 2]} for n in range(100)]
        write_csv(tmp_path / name, said)
    option = json.dumps({"claimtasks_claims": str(tmp_path / "claims.csv")})
    files = tmp_path / "a.csv", tmp_path / "b.csv"
    said = claimtasks("compare", *files, "--task", "own_claims", "--metadata", option).out
    gap, discordant = (fixed - broken) / 100, (fixed + broken) / 100
    by_mcnemar = 2.8**2 * (discordant - gap**2) / gap**2
    needed = int(re.search(expected, said)[1].replace(",", ""))
    assert needed == pytest.approx(by_mcnemar, rel=0.4)


def test_reversed_images_are_paired_with_the_plain_run(runs, generated, oracle, tmp_path):
    def answer(seen):
        """It finds the right image in either place."""
        plain, _ = oracle.by_images[seen.claim, tuple(seen.images[::-1])]
        return completion(plain.translate(str.maketrans("12", "21")))

    task = "sciclaimeval_test_evidence"
    with ChatServer(answer) as server:
        run = logged_run(server, generated, task, tmp_path, options={"evidence": "reversed"})
    gap = as_json("compare", runs / "strong", run)[task]["acc"]
    assert (gap["difference"], gap["fixed"], gap["broken"]) == (0, 0, 0)
    scored = as_json("score", task, samples_file(run, task), "--data", generated)
    assert scored["acc"] == 1 and "evidence: reversed" in scored["notes"]
    file = tmp_path / "s.json"
    assert "control" in refusal("submit", run, "--task", task, "-o", file)
    claimtasks("submit", runs / "strong", "--task", task, "-o", file)
    assert as_json("compare", run, file)[task]["acc"]["difference"] == 0


def test_answers_that_cannot_be_paired_are_refused(runs, tmp_path):
    def refused(run):
        return refusal("compare", runs / "weak", run, "--task", "climateviz_ct")

    labels = ["support", "refute", "NEI", "mixed"]
    four = copy_with(
        runs / "strong", tmp_path / "4", benchmark="own_claims", setting="auto", labels=labels
    )
    assert "chose among" in refused(four)
    file = samples_file(shutil.copytree(runs / "strong", tmp_path / "copy"), "climateviz_ct")
    file.write_text(file.read_text().replace('"cluster": "', '"cluster": "x', 1))
    assert "1 with another text, label, cluster" in refused(tmp_path / "copy")


def test_damaged_or_ambiguous_runs_are_refused(runs, tmp_path):
    def refused(path):
        return refusal("compare", path, runs / "strong")

    assert "Name one file" in refused(runs)
    assert "no results file" in refused(tmp_path) and "No such file" in refused(tmp_path / "none")
    file = samples_file(shutil.copytree(runs / "weak", tmp_path / "copy"), "climateviz_ct")
    assert "Give its folder" in refused(file)
    file.write_text(file.read_text().partition("\n")[2])
    assert "cut off" in refused(tmp_path)
    file.unlink()
    assert "--log_samples" in refused(tmp_path)
    assert "Upgrade" in refused(copy_with(runs / "weak", tmp_path / "newer", format=99))
