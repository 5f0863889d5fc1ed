"""The report in headless Chromium: its scores, cards, filters and CSV."""

import itertools
import json
import re
import shutil

import pytest
from in_process import samples, samples_file, write_lines
from report_runs import CHARTS, CHOICE, MARKUP, PAIRS, docs, report, run
from selenium.webdriver import ActionChains, Keys
from support import (
    ROOT,
    own_task,
    read_csv,
    write_csv,
)

pytestmark = pytest.mark.slow


def test_every_verdict_is_on_the_first_screen(three):
    verdicts = three.texts("header .verdict")
    assert len(verdicts) == 6 and three.rect(".overview:last-of-type")["bottom"] < 768
    half, cut = verdicts[:2]
    assert half.startswith("In acc, Half is") and "signatures" not in half
    assert cut.startswith("In acc, Cut is lower than Sure: -100.0 points")
    assert "The signatures differ in" in cut
    significant = [verdict for verdict in verdicts if re.search("(higher|lower) than", verdict)]
    assert three.texts(".significant") == significant != verdicts
    assert "temperature 0.7" in three.texts("header .bar")[2]


def test_scores_baselines_slices_and_differences(three, root):
    three.one(f"{CHARTS} summary").click()
    charts, pairs = three.texts(f"{CHARTS}, {PAIRS}")
    for expected in ("Chance", "Blind classifier", "Chart type", "Reasoning type", "misses it"):
        assert expected in charts
    assert all(expected in pairs for expected in ("pair_acc", "Domain", "Edit", "no answer"))
    assert "Paper" not in charts  # Generated data is never set beside the published figures.
    assert three.texts(f"{CHARTS} details .heading th") == [
        *("Metric", "Sure", "Half", "Cut", "Half minus Sure", "Cut minus Sure")
    ]
    gaps = three.texts(f"{CHARTS} td:nth-last-child(-n + 2):has(b) b")
    assert gaps and all(re.fullmatch(r"[+-]\d+\.\d\spoints", gap) for gap in gaps)
    link = three.all(f"{CHARTS} .slices a")[1]
    size = link.text
    link.click()
    assert three.texts(f"{CHARTS} .status")[0].startswith(f"{size} of 24 claims match.")
    assert "sk-secret" not in (root / "three.html").read_text()


def test_a_claim_shows_all_that_the_model_was_given(three, root):
    chart = docs(root / "Sure", "climateviz_ctt")[0]
    title, *rows = (line.split(" | ") for line in chart["table"].split("\n"))
    assert three.tables(CHARTS)[0] == rows and three.texts("caption")[0] == title[1]
    prompt = three.one(f"{CHARTS} .prompt").get_property("textContent")
    assert prompt.startswith("[user]\n<image>\nCheck a claim") and prompt.endswith(chart["claim"])
    assert f"Caption: {MARKUP}\n\nTable extracted from the chart:\n{chart['table']}\n\n" in prompt
    contexts = {doc["context"] for doc in docs(root / "Sure", "sciclaimeval_val")} - {""}
    assert contexts and set(three.texts(f"{PAIRS} .context pre")) == contexts


def test_text_stays_text(three):
    assert three.title == "Claim verification report"
    assert MARKUP in three.texts(".reply") and MARKUP in three.texts(".slices td")
    assert three.execute_script("return [...document.images].every((i) => i.naturalWidth > 100)")


def test_reasoning_and_cut_off_replies_are_shown_as_such(three):
    for summary in three.all(f"{CHARTS} article:first-child summary"):
        if summary.text == "Reasoning":
            summary.click()
    sure, _, cut = three.texts(f"{CHARTS} article:first-child .answer")
    assert re.search(r"Reasoning\s+<think>Read the axis.</think>\s+(support|refute|NEI)\n", sure)
    assert "cut off" not in sure and "no answer cut off at the token limit" in cut
    assert re.search(r"Reasoning\s+First the legend.\s+The second", cut)


def test_a_pair_stands_side_by_side_with_its_edit_marked(three, root):
    left, right = three.all(f"{PAIRS} .half img")[:2]
    assert left.rect["y"] == right.rect["y"] and left.rect["x"] < right.rect["x"]
    assert left.get_attribute("src") != right.get_attribute("src")
    pairs = f"{PAIRS} article:has(.half)"
    assert len(three.all(f"{pairs}:has(.edit):has(.change)")) == len(three.all(pairs)) > 0
    assert three.all(f"{CHOICE} .change") and not three.all(f"{CHARTS} .change")


def test_partners_are_marked_and_the_count_is_the_csv(three, root):
    refuted = [d for d in docs(root / "Sure", "sciclaimeval_val") if d["label"] == "Refuted"]
    three.choose(PAIRS, "gold label", "Refuted")
    assert three.texts(f"{PAIRS} :not(.partner) > .gold a") == [doc["id"] for doc in refuted]
    partners = sum(bool(doc["pair"]) for doc in refuted)
    assert three.texts(f"{PAIRS} .partner .gold b") == ["Supported"] * partners
    status = three.texts(f"{PAIRS} .status")[0]
    assert re.match(rf"{len(refuted)} of \d+ claims match. {partners} marked as partners", status)
    rows = three.download(PAIRS, "sciclaimeval_val.csv")
    assert [(row["id"], row["pair"], row["edit"], row["Cut cut off"]) for row in rows] == [
        (doc["id"], doc["pair"] or "", *doc["facets"]["edit"], "1") for doc in refuted
    ]


def test_the_csv_holds_no_formula(three):
    three.choose(CHARTS, "outcome", "Half wrong, Sure right")
    cards = three.texts(f"{CHARTS} article")
    assert 0 < len(cards) < 20 and all("Half: ✗ no answer" in card for card in cards)
    rows = three.download(CHARTS, "climateviz_ctt.csv")
    cells = [(row["caption"], row["source"], row["Half reply"]) for row in rows]
    assert cells == [(f"'{MARKUP}",) * 3] * len(cards)


def test_search_takes_words_in_any_order_and_stray_spaces(three, root):
    claims = docs(root / "Sure", "climateviz_ctt")
    words = claims[5]["claim"].split()
    first, second = words[-1], max(words[:-2], key=len)
    both = [doc["id"] for doc in claims if first in doc["claim"] and second in doc["claim"]]
    for typed, found in {
        f"{first}  {second.upper()}": both,
        f" {claims[7]['id']} ": [claims[7]["id"]],
        "no such zzz": [],
    }.items():
        three.field(CHARTS, "search").send_keys(typed)
        assert three.texts(f"{CHARTS} .gold a") == found
        three.press(CHARTS, "Clear filters")
    assert len(three.all(f"{CHARTS} article")) == 20


def test_reloading_and_going_back_keep_the_view(three):
    def view():
        return three.texts(".gold a"), three.field(PAIRS, "gold label").get_property("value")

    views = [view()]
    three.choose(PAIRS, "gold label", "Refuted")
    views.append(view())
    three.press(f"{CHARTS} .list + .pager", "Next")
    assert three.texts(f"{CHARTS} .status") == ["24 of 24 claims match. Page 2 of 2."] * 2
    assert abs(three.rect(f"{CHARTS} .pager")["top"]) < 1
    views.append(view())
    assert views[0] != views[1] != views[2]
    three.refresh()
    assert view() == views[2]
    three.until(lambda: abs(three.rect(f"{CHARTS} .pager")["top"]) < 1)
    three.one(f"{CHARTS} .jump").click()
    assert view() == views[2] and three.rect("header")["top"] == 0
    for earlier in reversed(views):
        three.back()
        assert view() == earlier


def test_a_link_leads_to_its_claim(three, root):
    link = three.all(f"{CHOICE} .gold a")[-1]
    name, address = link.text, link.get_property("hash")
    three.visit(root / "three.html", address[1:])
    assert three.texts(f"{CHOICE} .gold a") == [name]
    assert 0 < three.rect(f"{CHOICE} article")["top"] < 400


@pytest.mark.parametrize("means", ["mouse", "keyboard", "touch"])
def test_an_image_opens_at_full_size(page, root, means):
    width = 390 if means == "touch" else 1366
    page.visit(root / "three.html", width=width)
    assert page.execute_script("return document.documentElement.scrollWidth") <= width
    zoom = f"{PAIRS} .half .zoom"
    if means == "touch":
        assert page.rect(f"{PAIRS} .half")["width"] > 340
        page.tap(zoom)
    else:
        page.one(zoom).click() if means == "mouse" else page.one(zoom).send_keys(Keys.ENTER)
    image = page.until(lambda: page.one("dialog[open] img"))
    assert image.rect["width"] == image.get_property("naturalWidth") > 390
    halves = [half.get_attribute("src") for half in page.all(f"{zoom} img")[:2]]
    page.press("dialog", "Other version")
    assert page.one("dialog img").get_attribute("src") == halves[1]
    page.press("dialog", "Fit to screen")
    assert page.rect("dialog img")["width"] <= width
    ActionChains(page).send_keys(Keys.ESCAPE).perform()
    page.until(lambda: not page.all("dialog"))


def test_one_run_with_missing_and_changed_images(page, root, tmp_path):
    data = shutil.copytree(root / "data", tmp_path / "moved")
    charts = {row["classification_id"] for row in read_csv(data / "climateviz/ClimateViz_test.csv")}
    gone, changed, other = (data / f"climateviz/charts/{name}.png" for name in sorted(charts)[:3])
    gone.unlink()
    shutil.copy(other, changed)
    said = report(tmp_path / "r.html", root / "Half", "--data", data, "--task", "climateviz_ctt")
    page.visit(tmp_path / "r.html")
    remark = page.texts(".remark")[-1]
    assert "have changed since the run: 2 of 6" in remark and remark in said
    lost = [n.startswith((gone.stem, changed.stem)) for n in page.texts(".gold a")]
    assert ["Image not available" in card for card in page.texts("article")] == lost
    assert len(page.all("img")) == lost.count(False) < len(lost)
    assert not page.all(".verdict") and "minus" not in page.one("body").text


def test_real_edits_are_found_in_dense_tables(page, real, tmp_path):
    folder = run(
        tmp_path / "m", lambda _: "<ans>Refuted</ans>", real / "sample", "sciclaimeval_val"
    )
    report(tmp_path / "r.html", folder)
    page.visit(tmp_path / "r.html", "sciclaimeval_val.claim=val_tab_1546")
    assert page.texts(".gold a") == ["val_tab_0143", "val_tab_1546"]
    assert page.texts(".edit") == ["edit: Change the cell values"]
    page.one(".zoom").click()
    assert page.rect("dialog img")["width"] == 1655
    marks = [mark.rect for mark in page.all("dialog .change")]
    # Two cells of the last row.
    assert len({round(mark["y"] / 30) for mark in marks}) == 1
    assert [mark["width"] < 100 and mark["height"] < 80 for mark in marks] == [True, True]
    assert "Paper" not in page.one(".panels").text  # These rows are no official release.


def test_own_claims_with_any_evidence_and_votes(page, generated, tmp_path):
    charts = sorted((generated / "climateviz/charts").iterdir())
    names = [shutil.copy(chart, tmp_path / f"{n}.png").name for n, chart in enumerate(charts[:3])]
    table = "City | Rain\nOslo | {} mm"
    columns = "id", "claim", "label", "image", "table", "pair", "constructor"
    rows = [
        ("a", "Oslo had 5 mm.", "true", "", table.format(5), "p", MARKUP),
        ("b", "Oslo had 5 mm of rain.", "false", "", table.format(9), "p", "x&y=#1"),
        ("c", MARKUP, "true", ";".join(names), "", "", ""),
    ]
    write_csv(tmp_path / "my.csv", [dict(zip(columns, row, strict=True)) for row in rows])
    task = own_task(tmp_path / "task", "repeats: 3", "own_claims/own_claims")
    turns = itertools.cycle(["support", "refute", "support"])
    given = {"options": {"claims": str(tmp_path / "my.csv")}, "gen_kwargs": "temperature=0.7"}
    folder = run(tmp_path / "m", lambda _: next(turns), tmp_path, task, **given)
    report(tmp_path / "r.html", folder)
    page.visit(tmp_path / "r.html", width=390)
    assert "vote of 3" in page.texts("header .tag") and "NEI" not in page.one("body").text
    assert page.texts(".half .claim") == [rows[0][1], rows[1][1]]
    assert page.texts(".half mark") == ["5", "9"] and len(page.all("img")) == 3
    assert page.texts(".answer .note") == ["Votes: 2 support, 1 refute"] * 3
    assert page.texts(".probabilities") == ["Probabilities: support 66.7%, refute 33.3%"] * 3
    assert page.texts(".answer summary")[:2] == ["Draw 1: support", "Draw 2: refute"]
    page.all(".slices a")[-1].click()
    (row,) = page.download("body", "own_claims.csv")
    assert (row["id"], row["constructor"], row["m votes"]) == ("b", "x&y=#1", "2 support, 1 refute")


def test_evidence_that_a_run_was_not_given_says_so(page, root, tmp_path):
    blind = run(tmp_path / "Sure", lambda _: "NEI", root / "data", "climateviz_claim_only")
    tasks = "--task", "climateviz_ctt", "--task", "climateviz_claim_only"
    report(tmp_path / "r.html", root / "Sure", blind, *tasks)
    page.visit(tmp_path / "r.html")
    card = page.texts("article")[0]
    assert "Table (given only to climateviz_ctt)" in card
    assert "Caption (not given to climateviz_claim_only)" in card


def test_a_submission_stands_beside_a_run_or_alone(page, root, tmp_path):
    claims = docs(root / "Sure", "sciclaimeval_val")
    file = tmp_path / "ours.json"
    file.write_text(json.dumps([{"claim_id": d["id"], "pred_label": "Refuted"} for d in claims]))
    chosen = "--task", "sciclaimeval_val", "--data", root / "data"
    for beside in ([root / "Sure"], []):
        report(tmp_path / "r.html", file, *beside, *chosen)
        page.visit(tmp_path / "r.html")
        assert "submission" in page.texts("header .tag")
        assert page.texts(".half .answer")[0].strip() == "ours: ✗ Refuted"
        assert len(page.all(".verdict")) == len(beside) == bool(page.all("img"))
        assert len(page.all(".gold")) == len(claims) and "given only" not in page.one("body").text


def test_the_filter_is_named_with_what_it_left(page, generated, tmp_path):
    pattern = "{name: %s, filter: [{function: regex, regex_pattern: '%s=(\\w+)'}]}"
    task = own_task(tmp_path, f"filter_list: [{pattern % ('a', 'a')}, {pattern % ('b', 'b')}]")
    folder = run(tmp_path / "m", lambda _: "a=support b=refute", generated, task, limit=2)
    report(tmp_path / "r.html", folder, "--filter", "b")
    page.visit(tmp_path / "r.html")
    assert "filter b" in page.texts("header .tag")
    assert page.texts(".reply")[0] == "a=support b=refute"
    assert page.texts(".filtered pre") == ["refute"] * 2


def test_a_stored_run_keeps_the_labels_that_it_recorded(page, tmp_path):
    older = shutil.copytree(ROOT / "tests/fixtures/format_1_run", tmp_path / "older")
    file = samples_file(older, "climateviz_ct")
    changed = {"resps": [["support"]], "filtered_resps": ["support"], "prediction": "NEI"}
    lines = [line | changed for line in samples(older, "climateviz_ct")]
    write_lines(file, lines)
    report(tmp_path / "r.html", older, "--task", "climateviz_ct")
    page.visit(tmp_path / "r.html")
    assert page.texts(".reply") == ["support"] * len(lines)
    assert {tag.lstrip("✓✗ ") for tag in page.texts(".answer .tag")} == {"NEI"}
