"""The report's tests share one headless Chromium and a few runs."""

import shutil

import pytest
from chat_server import completion
from report_browser import Browser
from report_runs import MARKUP, report, run
from support import Oracle, edit_csv


@pytest.fixture(scope="session")
def root(generated, tmp_path_factory):
    """Three models on three tasks: always right, right half of the time, and always cut off."""
    root = tmp_path_factory.mktemp("report")
    data = shutil.copytree(generated, root / "data")
    cells = {"annotated_title": MARKUP, "source": MARKUP}
    for name in ("ClimateViz_test.csv", "annotated_reasoning.csv"):
        edit_csv(data / "climateviz" / name, lambda rows: [row.update(cells) for row in rows])
    oracle = Oracle(data)
    tasks = "climateviz_ctt,sciclaimeval_val,sciclaimeval_val_evidence"

    def thinking(seen):
        return f"<think>Read the axis.</think>{oracle(seen)}"

    def cut_off(_seen):
        return completion("The second", "length", reasoning_content="First the legend.")

    runs = [
        run(root / "Sure", thinking, data, tasks),
        run(root / "Half", oracle.half_of_the_time(MARKUP), data, tasks),
        run(root / "Cut", cut_off, data, tasks, gen_kwargs="max_gen_toks=8,temperature=0.7"),
    ]
    report(root / "three.html", *runs)
    return root


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("downloads")) as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    yield browser
    assert browser.get_log("browser") == []


@pytest.fixture
def three(page, root):
    page.visit(root / "three.html")
    return page
