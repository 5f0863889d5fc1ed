"""The report's images: where two differ, and how many share a page."""

import numpy as np
from PIL import Image, ImageChops, ImageDraw

from lm_eval_claimtasks.analysis.report.changes import changed_regions
from lm_eval_claimtasks.analysis.report.thumbnails import thumbnails
from lm_eval_claimtasks.files.images import Picture


def table(**cells):
    image = Image.new("RGB", (600, 300), "white")
    for row, column in np.ndindex(6, 6):
        text = cells.get(f"r{row}c{column}", f"{row * 37 + column * 11}.8")
        ImageDraw.Draw(image).text((column * 100 + 20, row * 50 + 15), text, "black", font_size=18)
    return image


def test_one_changed_digit_is_found_and_nothing_else():
    for edited in (table(r2c3="107.3"), ImageChops.offset(table(r2c3="1070000"), 1)):
        ((left, top, width, height),) = changed_regions(table(), edited)
        assert 50 < left < left + width < 70 and 33 < top < top + height < 50
    assert changed_regions(table(), table()) == []


def test_images_that_do_not_align_get_no_marks():
    assert changed_regions(table(), ImageChops.offset(table(), 9, 7)) is None
    assert changed_regions(table(), table().crop((0, 0, 600, 299))) is None


def test_images_shrink_only_to_fit_and_never_past_reading(tmp_path):
    table().resize((1200, 300)).save(tmp_path / "table.png")
    picture = Picture.check(tmp_path / "table.png")

    def made(budget):
        return thumbnails([picture], budget)[picture.digest]

    whole, least = made(10**6), made(0)
    assert (whole["width"], least["width"], least["fullWidth"]) == (1200, 640, 1200)
    coarser = made(len(whole["src"]))
    assert coarser["width"] == 1200 and len(coarser["src"]) < len(whole["src"])
    budget = len(least["src"]) * 3 // 2
    assert 640 < made(budget)["width"] < 1200 and len(made(budget)["src"]) <= budget
