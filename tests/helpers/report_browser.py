"""Headless Chromium, with the few things that a reader of the report does."""

import csv
import io
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait


class Browser(webdriver.Chrome):
    def __init__(self, downloads):
        browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
        if not ((browser and driver) or os.environ.get("CLAIMTASKS_REQUIRE_CHROMIUM")):
            pytest.skip("chromium and chromedriver are not on PATH")
        options = webdriver.ChromeOptions()
        options.binary_location = browser
        quiet = ["background-networking", "component-update", "sync", "quic", "gpu"]
        sandbox = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        for flag in ["--headless", "--no-first-run", *sandbox, *(f"--disable-{q}" for q in quiet)]:
            options.add_argument(flag)
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        super().__init__(options, webdriver.ChromeService(driver))
        self.downloads = downloads

    def visit(self, report, view="", width=1366):
        screen = {"width": width, "height": 768, "deviceScaleFactor": 1, "mobile": width < 500}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.get("about:blank")
        self.get(f"{report.as_uri()}#{view}")

    def all(self, css):
        return self.find_elements(By.CSS_SELECTOR, css)

    def one(self, css):
        return self.find_element(By.CSS_SELECTOR, css)

    def texts(self, css):
        script = "return [...document.querySelectorAll(arguments[0])].map((n) => n.innerText)"
        return self.execute_script(script, css)

    def words(self, css):
        """The text of all the elements, with single spaces."""
        return " ".join(" ".join(self.texts(css)).split())

    def tables(self, within="body"):
        """Each evidence table, as rows of cells."""
        script = """return [...document.querySelectorAll(arguments[0])].map((table) =>
            [...table.rows].map((row) => [...row.cells].map((cell) => cell.textContent)))"""
        return self.execute_script(script, f"{within} .table table")

    def tab(self):
        """Returns the element that gets the focus."""
        ActionChains(self).send_keys(Keys.TAB).perform()
        return self.switch_to.active_element

    def rect(self, css):
        """Against the screen."""
        return self.execute_script("return arguments[0].getBoundingClientRect()", self.one(css))

    def field(self, within, name):
        return self.one(within).find_element(By.XPATH, f".//label[span='{name}']/*[2]")

    def choose(self, within, name, choice):
        Select(self.field(within, name)).select_by_visible_text(choice)

    def press(self, within, text):
        self.one(within).find_element(By.XPATH, f".//button[.='{text}']").click()

    def tap(self, css):
        self.execute_script("arguments[0].scrollIntoView({block: 'center'})", self.one(css))
        at = self.rect(css)
        point = {"x": at["x"] + at["width"] / 2, "y": at["y"] + at["height"] / 2}
        for kind, points in (("touchStart", [point]), ("touchEnd", [])):
            self.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def until(self, condition):
        return WebDriverWait(self, 20, 0.02).until(lambda _: condition())

    def download(self, within, name):
        self.press(within, "Download CSV")
        file = self.downloads / name
        self.until(lambda: file.exists() and file.stat().st_size)
        rows = list(csv.DictReader(io.StringIO(file.read_bytes().decode("utf-8-sig"), newline="")))
        file.unlink()
        return rows
