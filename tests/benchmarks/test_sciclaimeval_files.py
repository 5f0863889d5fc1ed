"""SciClaimEval's labels, context and damaged records."""

import json

import pytest
from support import edit_json, evaluate, loaded

from lm_eval_claimtasks.benchmarks.sciclaimeval.texts import paper_text
from lm_eval_claimtasks.core.errors import ClaimTasksError

VAL = "sciclaimeval/data/dev_task1_release.json"
TEST = "sciclaimeval/data/test_task1_release.json"
RESULTS = "sciclaimeval/complete_run_results.json"


def claims_of(task, folder, **options):
    return {claim.id: claim for claim in loaded(task, folder, **options).claims}


def test_context_follows_the_setting(generated):
    rows = json.loads((generated / VAL).read_text())
    main = claims_of("sciclaimeval_val", generated, context_chars=150)
    always = claims_of("sciclaimeval_val_with_context", generated)
    assert {row["use_context"] for row in rows} == {"no", "yes", "other sources"}
    for row in rows:
        paper = paper_text(generated / "sciclaimeval/data" / row["paper_path"], 10**6)
        expected = {"no": "", "yes": row["context"], "other sources": paper[:150]}
        assert main[row["claim_id"]].context == expected[row["use_context"]]
        assert always[row["claim_id"]].context == row["context"]
    assert not any(
        c.context for c in claims_of("sciclaimeval_val_without_context", generated).values()
    )


def test_a_paper_ends_with_its_conclusion(tmp_path):
    sections = [
        {"section_name": n, "paragraphs": [n.lower()]}
        for n in ("Method", "Conclusions", "Appendix")
    ]
    (tmp_path / "p").write_text(json.dumps({"title": "T", "abstract": "A", "full_text": sections}))
    assert paper_text(tmp_path / "p", 999) == "T\nA\nMethod\nmethod\nConclusions\nconclusions"


@pytest.mark.slow
def test_the_results_file_wins_and_rows_without_a_label_are_left_out(server, data):
    def change(content):
        samples = content["tasks"]["1"]["samples"]
        samples.pop()
        for sample in samples:
            sample["use_context"] = "no"

    edit_json(data / RESULTS, change)
    rows = len(json.loads((data / TEST).read_text()))
    claims = claims_of("sciclaimeval_test", data).values()
    assert len(claims) == rows - 1 and not any(claim.context for claim in claims)
    results = evaluate(server, data, "sciclaimeval_test", {"include_unlabelled": True})["results"]
    supported = sum(claim.label == "Supported" for claim in claims)
    assert results["sciclaimeval_test"]["acc,none"] == pytest.approx(supported / (rows - 1))
    assert len(server.seen) == rows and "1 unlabelled" in results["sciclaimeval_test"]["alias"]


def test_a_labelled_test_release_needs_no_results_file(data):
    (data / TEST).write_bytes((data / VAL).read_bytes())
    (data / RESULTS).unlink()
    assert claims_of("sciclaimeval_test", data) == claims_of("sciclaimeval_val", data)


def test_labels_in_another_case_and_a_byte_order_mark(data):
    clean = claims_of("sciclaimeval_val", data)
    edit_json(
        data / VAL, lambda rows: [row.update(label=f" {row['label'].upper()}") for row in rows]
    )
    (data / VAL).write_bytes(b"\xef\xbb\xbf" + (data / VAL).read_bytes())
    assert claims_of("sciclaimeval_val", data) == clean


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.append(rows[0]), "duplicate id"),
        (lambda rows: rows[0].update(label="Maybe"), "row 1 .*'Maybe' is not one of"),
        (lambda rows: rows[0].update(label="evidence_id_1"), "other subtask"),
        (lambda rows: rows[0].pop("label"), "without a label"),
        (lambda rows: rows[0].pop("claim"), "row 1 .*claim"),
        (lambda rows: rows[0].update(use_context="perhaps"), "use_context"),
        (lambda rows: [row.update(claim_id_pair="1") for row in rows], "pair 1 has"),
        (lambda rows: rows[0].update(evi_path="../../secret.png"), "leads out of the data folder"),
        (lambda rows: rows[0].update(paper_path="/etc/hostname"), "leads out of the data folder"),
        (lambda rows: rows[0].update(evi_path="figures/none.png"), "1 of .* lack a file.*none.png"),
        (lambda rows: rows.clear(), "holds none"),
    ],
)
def test_damaged_records_are_refused(data, change, message):
    edit_json(data / VAL, change)
    with pytest.raises(ClaimTasksError, match=message):
        loaded("sciclaimeval_val", data)


def test_a_cut_off_release_file_is_refused(data):
    (data / VAL).write_bytes((data / VAL).read_bytes()[:500])
    with pytest.raises(ClaimTasksError, match="dev_task1_release.json: not valid JSON, or cut off"):
        loaded("sciclaimeval_val", data)


@pytest.mark.slow
def test_the_real_sample_runs_from_its_read_only_folder(server, real, offline):
    before = sorted((real / "sample").rglob("*"))
    names = "climateviz_ctt,sciclaimeval_test,sciclaimeval_val,sciclaimeval_val_evidence"
    rows = evaluate(server, real / "sample", names)["results"]
    assert [rows[name]["sample_len"] for name in names.split(",")] == [11, 3, 29, 3]
    assert "partial: 3 of 906 claims" in rows["sciclaimeval_test"]["alias"]
    assert "partial" not in rows["sciclaimeval_val"]["alias"] + rows["climateviz_ctt"]["alias"]
    assert not any("<0x" in seen.text for seen in server.seen)
    assert sorted((real / "sample").rglob("*")) == before
