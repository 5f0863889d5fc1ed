import shutil

import pytest
from in_process import TASKS, as_json, claimtasks, copy_with, refusal, results, samples_file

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


def test_it_takes_two_settings_and_refuses_other_claims(runs, pilot):
    both = "compare", runs / "weak", runs / "strong", "--task", "climateviz_ct", "--task"
    said = claimtasks(*both, "climateviz_ctt_explain").out
    assert "climateviz_ct vs climateviz_ctt_explain" in said
    assert "). The signatures differ in data, prompt" in said
    assert "different claims" in refusal(*both, "sciclaimeval_test")
    assert "12 only in the first" in refusal("compare", runs / "weak", pilot)


def test_answers_that_cannot_be_paired_are_refused(runs, tmp_path):
    def refused(run):
        return refusal("compare", runs / "weak", run, "--task", "climateviz_ct")

    two_labels = {"benchmark": "own_claims", "setting": "2class"}
    assert "chose among" in refused(copy_with(runs / "strong", tmp_path / "two", **two_labels))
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
