"""Links, the keyboard's focus and the Back button in the report."""

import pytest
from report_runs import CHARTS, CHOICE, PAIRS
from selenium.webdriver import ActionChains, Keys

pytestmark = pytest.mark.slow


def test_a_link_at_the_top_takes_the_focus_along(three):
    three.one('header a[href="#sciclaimeval_val.claims"]').send_keys(Keys.ENTER)
    assert three.tab() == three.field(PAIRS, "search")
    three.one('header a[href="#sciclaimeval_val_evidence.scores"]').send_keys(Keys.ENTER)
    assert three.tab() == three.one(f"{CHOICE} .jump")


@pytest.mark.parametrize("link", ["sciclaimeval_val.gold=Refuted", "sciclaimeval_val.claims"])
def test_a_shared_link_takes_the_focus_along(page, root, link):
    page.visit(root / "three.html", link)
    assert page.tab() == page.field(PAIRS, "search")


def test_a_link_to_the_second_half_of_a_pair_shows_it_on_a_phone(three, root):
    name = three.texts(f"{PAIRS} .half + .half .gold a")[0]
    three.visit(root / "three.html", f"sciclaimeval_val.claim={name}", width=390)
    assert three.texts(f"{PAIRS} .half:not(.partner) .gold a") == [name]
    claim, half = three.rect(f"{PAIRS} .claim"), three.rect(f"{PAIRS} .half:not(.partner)")
    assert 0 < claim["top"] < half["top"] < 600


def test_back_closes_an_image_and_keeps_the_filter(three):
    def is_filtered():
        return three.field(PAIRS, "gold label").get_property("value") == "Refuted"

    three.choose(PAIRS, "gold label", "Refuted")
    opener = three.one(f"{PAIRS} .zoom")
    opener.click()
    three.back()
    three.until(lambda: not three.all("dialog"))
    assert is_filtered() and three.switch_to.active_element == opener
    opener.click()
    ActionChains(three).send_keys(Keys.ESCAPE).perform()
    three.until(lambda: three.execute_script("return history.state") == "visited")
    assert is_filtered() and not three.all("dialog")
    three.back()  # The closed image has left no step of its own.
    assert not is_filtered()


@pytest.mark.parametrize(
    ("link", "named"),
    [
        ("climateviz_ctt.gold=<b>maybe", "Unknown gold label “<b>maybe”"),
        ("climateviz_ctt.by.colour=red", "Unknown filter “by.colour”"),
        ("climate.gold=NEI", "Unknown section “climate”"),
    ],
)
def test_what_a_link_asks_for_in_vain_is_named_on_the_screen(page, root, link, named):
    page.visit(root / "three.html", link, width=390)
    notice = "[role=alert]:not([hidden])"
    assert named in page.one(notice).text and -1 < page.rect(notice)["top"] < 600
    assert page.texts(f"{CHARTS} .status")[0].startswith("24 of 24 claims match")
