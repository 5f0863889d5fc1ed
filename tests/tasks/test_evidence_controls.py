"""`claimtasks_evidence`, as a model sees it and as the results report it."""

import shutil

import pytest
from in_process import as_json, logged_run, results, samples
from support import FAST_TRIPLETS, Agreeable, Oracle, about, evaluate, loaded, own_task, write_csv

from lm_eval_claimtasks.core.errors import ClaimTasksError

ONCE = {"follow_up": False}


def identities(task):
    return [(claim.id, claim.text, claim.cluster, claim.pair) for claim in task.claims]


@pytest.mark.parametrize(
    "task",
    [
        "climateviz_ctt",
        "climateviz_tt",
        "climateviz_ct_explain",
        "sciclaimeval_val",
        "sciclaimeval_test_table_json",
        "claimsynth_pairs",
    ],
)
def test_none_sends_the_claim_alone(server, generated, task):
    options = {"evidence": "none", **ONCE, **FAST_TRIPLETS}
    run = evaluate(server, generated, task, options, limit=6)
    plain = loaded(task, generated, **FAST_TRIPLETS).claims[:6]
    assert sorted(seen.claim for seen in server.seen) == sorted(claim.text for claim in plain)
    for seen in server.seen:
        assert not seen.images and "cannot see" in seen.text
        assert not any(word in seen.text for word in ("Caption", "Table", "Context", "above."))
    assert "evidence: none" in run["results"][task]["alias"]
    assert "own prompt" not in run["results"][task]["alias"]


@pytest.mark.parametrize("task", ["scitab", "chartcheck_test1", "climateviz_ctt"])
def test_none_needs_no_image_and_is_not_official(server, real, offline, task):
    options = {"evidence": "none", **ONCE}
    run = evaluate(server, real / "full", task, options, limit=4)
    assert len(server.seen) == 4 and all(" | " not in seen.text for seen in server.seen)
    assert "evidence: none" in about(run, task)["notes"]


def test_a_control_makes_an_official_run_unofficial(real):
    options = {"evidence": "swapped"}
    run = evaluate(None, real / "full", "scitab_2class", options, model=Agreeable())
    assert about(run, "scitab_2class")["notes"] == ["evidence: swapped"]
    assert not about(run, "scitab_2class")["official"]


def test_shots_lose_their_evidence_under_none_alone(server, generated):
    for control, images in {"none": 0, "swapped": 3}.items():
        evaluate(server, generated, "climateviz_ct", {"evidence": control}, limit=1, num_fewshot=2)
        assert len(server.seen[-1].turns) == 5 and len(server.seen[-1].images) == images


@pytest.mark.parametrize(
    "task",
    ["climateviz_ctt", "sciclaimeval_val", "sciclaimeval_val_evidence", "scitab", "claimsynth_ct"],
)
def test_swapped_gives_like_evidence_from_another_cluster(generated, request, task):
    folder = request.getfixturevalue("real") / "full" if task == "scitab" else generated
    plain, swapped = loaded(task, folder), loaded(task, folder, evidence="swapped")
    assert identities(swapped) == identities(plain)
    assert swapped.claims == loaded(task, folder, evidence="swapped").claims
    owners = {(claim.images, claim.table): claim for claim in plain.claims}
    given = {}
    for own, changed in zip(plain.claims, swapped.claims, strict=True):
        owner = owners[changed.images, changed.table]
        assert owner.cluster != own.cluster
        assert owner.facets.get("evidence") == own.facets.get("evidence")
        assert changed.label == own.label
        assert (changed.caption, changed.context) == (own.caption, own.context)
        assert given.setdefault((own.images, own.table), owner) is owner
    assert len({owner.id for owner in given.values()}) > len(owners) / 2


def test_swapped_never_gives_a_copy_of_the_claims_own_image(data):
    first, *others = sorted({claim.images[0] for claim in loaded("climateviz_ct", data).claims})
    for path in others[:-1]:
        shutil.copy(first, path)
    plain = loaded("climateviz_ct", data)
    swapped = loaded("climateviz_ct", data, evidence="swapped")
    for own, changed in zip(plain.claims, swapped.claims, strict=True):
        assert plain.doc(own)["images"] != swapped.doc(changed)["images"]
    shutil.copy(first, others[-1])
    with pytest.raises(ClaimTasksError, match="no other cluster has evidence that differs"):
        loaded("climateviz_ct", data, evidence="swapped")


def test_a_users_text_evidence_is_swapped_or_removed(tmp_path):
    rows = [
        {"claim": f"Claim {n}.", "label": "true" if n % 2 else "false", "evidence": f"Text {n}."}
        for n in range(6)
    ]
    write_csv(file := tmp_path / "my.csv", rows)
    plain, swapped, alone = (
        loaded("own_claims", tmp_path, claims=str(file), evidence=control)
        for control in (None, "swapped", "none")
    )
    assert identities(plain) == identities(swapped) == identities(alone)
    assert sorted(claim.context for claim in swapped.claims) == [row["evidence"] for row in rows]
    assert all(claim.context[-2] != claim.text[-2] for claim in swapped.claims)
    assert not any(claim.context for claim in alone.claims)


@pytest.mark.parametrize(
    ("task", "control", "why"),
    [
        ("sciclaimeval_val", "reversed", "does not ask which of two images"),
        ("scitab", "reversed", "does not ask which of two images"),
        ("sciclaimeval_val_evidence", "none", "asks which of two images"),
        ("climateviz_claim_only", "swapped", "no image, table or text to swap"),
    ],
)
def test_a_control_that_cannot_apply_is_refused(generated, task, control, why):
    with pytest.raises(ClaimTasksError, match=f"cannot apply to {task}: .*{why}"):
        loaded(task, generated, evidence=control)


def test_an_own_prompt_that_points_to_an_image_is_refused_under_none(server, generated, tmp_path):
    tasks = own_task(tmp_path, 'task: mine\ndoc_to_text: "<image> Is it so? {{claim}}"')
    with pytest.raises(ClaimTasksError, match="<image>"):
        evaluate(server, generated, tasks, {"evidence": "none"})
    assert not server.seen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "control", "change"),
    [
        ("climateviz_ct", "none", -1),
        ("sciclaimeval_val", "swapped", -1),
        ("sciclaimeval_val_evidence", "reversed", 0),
    ],
)
def test_compare_pairs_a_control_with_the_plain_run(
    server, generated, tmp_path, task, control, change
):
    """The model is right when it has a claim's own evidence, in either order."""
    oracle = Oracle(generated)
    turned = {"<ans>evidence_id_1</ans>": "2", "<ans>evidence_id_2</ans>": "1"}
    for (claim, images), (label, _) in list(oracle.by_images.items()):
        if label in turned:
            oracle.by_images[claim, images[::-1]] = f"<ans>evidence_id_{turned[label]}</ans>", None
    server.answer = lambda seen: oracle(seen) if seen.images else "No idea."
    limit = "--limit", 8
    plain = logged_run(server, generated, task, tmp_path / "plain", *limit, options=ONCE)
    options = {"evidence": control, **ONCE}
    changed = logged_run(server, generated, task, tmp_path / control, *limit, options=options)
    assert results(plain)["results"][task]["acc,none"] == 1
    assert results(changed)["results"][task]["acc,none"] == 1 + change
    for before, after in zip(samples(plain, task), samples(changed, task), strict=True):
        assert after["doc"]["id"] == before["doc"]["id"]
        assert after.get("image_files") != before["image_files"]
    assert as_json("compare", plain, changed)[task]["acc"]["difference"] == change
