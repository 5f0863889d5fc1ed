"""The report, in headless Chromium."""

import csv
import os
import shutil
import time

import pytest
from chat_server import ChatServer
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from support import Oracle, claimtasks, edit_csv, logged_run

ATTACK = "=1+1</script><img src=x onerror=\"document.title='owned'\"><!-- {{ 7*7 }}"


@pytest.fixture(scope="module")
def report(generated, tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    data = shutil.copytree(generated, root / "data")
    cells = {"annotated_title": ATTACK, "source": ATTACK}
    for name in ("ClimateViz_test.csv", "annotated_reasoning.csv"):
        edit_csv(data / "climateviz" / name, lambda rows: [row.update(cells) for row in rows])
    oracle = Oracle(data)
    for name, answer in {"A": oracle.half_of_the_time(ATTACK), "B": oracle}.items():
        with ChatServer(answer) as server:
            model = {"model": name, "api_key": "sk-secret"}
            logged_run(
                server, data, "climateviz_ct,sciclaimeval_val", root / name, model_args=model
            )
    claimtasks("report", root / "A", root / "B", "-o", root / "report.html")
    return root / "report.html"


@pytest.fixture(scope="module")
def page(report):
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not ((browser and driver) or os.environ.get("CLAIMTASKS_REQUIRE_CHROMIUM")):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
    sandbox = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in ["--headless", "--no-first-run", *sandbox, *(f"--disable-{q}" for q in quiet)]:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(report.parent)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        chrome.set_window_size(1200, 900)
        chrome.get(report.as_uri())
        yield chrome


def select(page, css):
    return page.find_elements(By.CSS_SELECTOR, css)


def test_it_shows_scores_baselines_and_slices(page, report):
    charts, papers = (section.text for section in select(page, "section"))
    for expected in (
        "Chance",
        "Blind classifier",
        "Chart type",
        "Source",
        "Reasoning type",
        "misses it",
        "In acc, B is",
    ):
        assert expected in charts
    for expected in ("pair_acc", "Evidence", "Domain", "Edit", "Context", "no answer"):
        assert expected in papers
    assert "Paper" not in charts  # Generated data is never set beside the published figures.
    assert page.get_log("browser") == [] and "sk-secret" not in report.read_text()


def test_text_stays_text(page):
    assert page.title == "Claim verification report"
    assert ATTACK in [reply.text for reply in select(page, "article pre")]
    assert all(image.get_property("naturalWidth") > 100 for image in select(page, "img"))


def test_the_halves_of_a_pair_stand_side_by_side(page):
    left, right = select(page, ".halves img")[:2]
    assert left.rect["y"] == right.rect["y"] and left.rect["x"] < right.rect["x"]
    assert left.get_attribute("src") != right.get_attribute("src")


def test_a_phone_needs_no_sideways_scrolling(page):
    phone = {"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    width = page.execute_script("return document.documentElement.scrollWidth")
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert width <= 375


def test_filtering_and_the_csv(page, report):
    Select(select(page, "select")[0]).select_by_visible_text("B right, A wrong")
    cards = select(page, "#section-1 article")
    assert 0 < len(cards) < 20 and all("A: ✗ no answer" in card.text for card in cards)
    select(page, "button")[2].click()
    file, deadline = report.with_name("claims.csv"), time.monotonic() + 30
    while not (file.exists() and file.stat().st_size) and time.monotonic() < deadline:
        time.sleep(0.05)
    rows = list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))
    assert [(row["caption"], row["A reply"]) for row in rows] == [(f"'{ATTACK}",) * 2] * len(cards)
    select(page, "input")[0].send_keys("no such words")
    assert select(page, "#section-1 article") == []


def test_an_image_that_changed_since_the_run_is_not_shown(report, tmp_path):
    data = shutil.copytree(report.parent / "data", tmp_path / "moved")
    first, second = sorted((data / "sciclaimeval/data/figures/dev").iterdir())[:2]
    shutil.copy(first, second)
    said = claimtasks(
        "report", report.parent / "B", "--data", data, "-o", tmp_path / "r.html"
    ).stdout
    assert "1 images are not shown" in said
