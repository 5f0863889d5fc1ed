"""What the report shows of follow-ups, failures, probabilities, pilots and evidence controls."""

import pytest
from chat_server import Raw, with_logprobs
from report_runs import docs, report, run
from support import own_task, write_csv

pytestmark = pytest.mark.slow


def test_both_turns_and_a_failed_request_are_shown_and_can_be_filtered(page, root, tmp_path):
    pilot = docs(root / "Sure", "climateviz_ctt")[:4]
    texts = [doc["claim"] for doc in pilot]
    doubted, refused, *_ = (doc for doc in pilot if texts.count(doc["claim"]) == 1)

    def answer(seen):
        if len(seen.turns) > 1:
            return "refute"
        if seen.claim == refused["claim"]:
            return Raw({"error": {"message": "The content was blocked."}}, 400)
        return "Hard to say." if seen.claim == doubted["claim"] else "support"

    options = {"count_failed_as_wrong": True}
    folder = run(tmp_path / "m", answer, root / "data", "climateviz_ctt", options, limit=4)
    report(tmp_path / "r.html", folder)
    page.visit(tmp_path / "r.html")
    page.choose("body", "label source", "follow_up")
    assert page.texts(".gold a") == [doubted["id"]]
    assert page.texts(".reply") == ["Hard to say.", "refute"]
    assert page.texts(".source") == ["label source: follow_up"]
    assert "support, refute or NEI" in page.texts(".follow-up .note")[0]
    (row,) = page.download("body", "climateviz_ctt.csv")
    turns = row["m reply"], row["m follow-up"], row["m label source"]
    assert turns == ("Hard to say.", "refute", "follow_up")
    page.press("body", "Clear filters")
    page.choose("body", "outcome", "m had a failed request")
    assert page.texts(".gold a") == [refused["id"]]
    assert "✗ no answer" in page.texts(".answer")[0]
    assert page.texts(".answer .note") == ["The request failed, and counts as wrong."]


def test_a_pilots_predictions_with_probabilities_and_reasoning(page, root, tmp_path):
    claims = docs(root / "Sure", "sciclaimeval_val")
    pilot = claims[:12]
    chances = {doc["id"]: (61 + 3 * n) / 100 for n, doc in enumerate(pilot)}
    rows = [
        {"id": name, "prediction": "Supported", "probability": p, "reasoning": f"As of {name}."}
        for name, p in chances.items()
    ]
    write_csv(tmp_path / "sys.csv", rows)
    report(tmp_path / "r.html", root / "Sure", tmp_path / "sys.csv", "--task", "sciclaimeval_val")
    page.visit(tmp_path / "r.html")
    errors = [doc["id"] for doc in reversed(pilot) if doc["label"] == "Refuted"]
    assert f"12 claims that both have: 0 fixed, {len(errors)} broken" in page.words(".verdict")
    assert any("partial" in tag for tag in page.texts("header .tag"))
    assert len(page.all(".absent")) == len(claims) - len(pilot)
    assert len(page.all(".reliability")) == 1 and len(page.all(".reliability circle")) == 4
    lowest = page.one(".reliability circle")
    right = sum(doc["label"] == "Supported" for doc in pilot[:4]) / 4
    assert [float(lowest.get_attribute(n)) for n in ("cx", "cy")] == [65.5, 100 - 100 * right]
    page.choose("body", "outcome", "sys wrong")
    page.choose("body", "order", "sys: most confident errors first")
    assert page.texts(":not(.partner) > .gold a") == errors
    first = page.texts("article:first-child :is(.half:not(.partner), .beside) .answer + .answer")[0]
    assert f"Supported {chances[errors[0]]:.1%}" in first and f"As of {errors[0]}." in first


def test_few_clusters_are_counted_and_too_few_to_tell(page, root, tmp_path):
    pilot = run(tmp_path / "m", lambda _: "NEI", root / "data", "climateviz_ctt", limit=4)
    clusters = len({doc["cluster"] for doc in docs(pilot, "climateviz_ctt")})
    report(tmp_path / "r.html", pilot, root / "Sure", "--task", "climateviz_ctt")
    page.visit(tmp_path / "r.html")
    assert page.words("header .clusters") == f"{clusters} clusters 6 clusters"
    assert "too few to tell" in page.words(".verdict") and not page.all(".significant")
    assert page.texts(".status")[0].startswith("24 of 24 claims")
    page.choose("body", "outcome", "in every run")
    assert len(page.all("article")) == 4


def test_each_control_shows_the_evidence_that_it_had(page, root, tmp_path):
    task = "climateviz_ctt"
    none, swapped = (
        run(tmp_path / name, lambda _: "NEI", root / "data", task, {"evidence": name}, limit=2)
        for name in ("none", "swapped")
    )
    report(tmp_path / "r.html", none, swapped, root / "Sure", "--task", task)
    given = docs(swapped, task)[0]
    (own,) = (doc for doc in docs(root / "Sure", task) if doc["id"] == given["id"])
    page.visit(tmp_path / "r.html", f"{task}.claim={given['id']}")
    cells = [[line.split(" | ") for line in d["table"].split("\n")[1:]] for d in (own, given)]
    assert page.tables() == cells and page.tables(".control") == cells[1:] != cells[:1]
    images = [image.get_attribute("src") for image in page.all("img")]
    assert len(images) == len(set(images)) == 2 and len(page.all(".control img")) == 1
    assert "the claim alone" in page.texts(".control")[0] and len(page.all(".verdict")) == 2


def test_a_reversed_run_is_right_by_its_own_gold_label(page, root, tmp_path):
    task, options = "sciclaimeval_val_evidence", {"evidence": "reversed"}
    turned = run(tmp_path / "m", lambda _: "<ans>evidence_id_1</ans>", root / "data", task, options)
    report(tmp_path / "r.html", root / "Sure", turned, "--task", task)
    page.visit(tmp_path / "r.html")
    first, second, *reversed_images = (i.get_attribute("src") for i in page.all("img")[:4])
    assert reversed_images == [second, first]
    page.choose("body", "outcome", "m right")
    assert set(page.texts(".gold b")) == {"evidence_id_2"}


def test_a_users_own_labels_are_offered_and_counted(page, tmp_path):
    labels = ["true", "false", "constructor", "half <b>true"]
    rows = [{"claim": f"Claim {n}.", "label": x, "evidence": "Text."} for n, x in enumerate(labels)]
    write_csv(tmp_path / "my.csv", rows)
    names = '{"true": support, "false": refute, constructor: constructor, "half <b>true": mixed}'
    yaml = f"dataset_kwargs: {{labels: {names}}}"
    task = own_task(tmp_path / "task", yaml, "own_claims/own_claims")
    options = {"claims": str(tmp_path / "my.csv")}
    report(tmp_path / "r.html", run(tmp_path / "m", lambda _: "mixed", tmp_path, task, options))
    page.visit(tmp_path / "r.html")
    offered = ["support", "refute", "constructor", "mixed"]
    assert page.texts(".confusion tr:first-child th") == [*offered, "no answer"]
    assert "Chance is 25.0%." in page.texts("header .note")
    page.choose("body", "gold label", "mixed")
    assert page.texts(".answer .right") == ["✓ mixed"]


def test_a_file_of_one_probability_leaves_a_run_all_of_its_own(page, root, tmp_path):
    def answer(_seen):
        return with_logprobs("refute", {"refute": 0.7, "support": 0.2, "NEI": 0.1})

    task = "climateviz_ctt"
    folder = run(tmp_path / "m", answer, root / "data", task, gen_kwargs="logprobs=True")
    supported = [doc["id"] for doc in docs(folder, task) if doc["label"] == "support"]
    chances = dict(zip(supported, (0.3, 0.1, 0.2), strict=False))
    rows = [{"id": name, "prediction": "refute", "probability": p} for name, p in chances.items()]
    write_csv(tmp_path / "sys.csv", rows)
    report(tmp_path / "r.html", folder, tmp_path / "sys.csv")
    page.visit(tmp_path / "r.html")
    assert page.texts(".probabilities")[0].endswith("refute 70.0%, support 20.0%, NEI 10.0%")
    page.choose("body", "order", "sys: most confident errors first")
    assert page.texts(".gold a")[:3] == sorted(chances, key=chances.get)
