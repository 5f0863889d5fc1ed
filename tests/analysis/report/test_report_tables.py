"""Evidence tables in the report, and searching them."""

import json
import re

import pytest
from report_runs import report, run
from support import write_csv

pytestmark = pytest.mark.slow

MISALIGNED = "d85b8a88-a37f-4803-a198-3a7032d6e695"


def plain(cell):
    return re.sub(r"\[(BOLD|ITALIC|EMPTY)\]\s*|</?(bold|italic)>", "", cell).strip()


@pytest.fixture(scope="module")
def scitab_rows(real):
    return {row["id"]: row for row in json.loads((real / "full/scitab/sci_tab.json").read_text())}


@pytest.fixture(scope="module")
def scitab(real, scitab_rows, tmp_path_factory):
    """The report of a predictions file for the whole of SciTab."""
    folder = tmp_path_factory.mktemp("scitab")
    write_csv(folder / "m.csv", [{"id": name, "prediction": "supports"} for name in scitab_rows])
    report(folder / "r.html", folder / "m.csv", "--task", "scitab", "--data", real / "full")
    return folder / "r.html"


def test_every_scitab_table_has_its_own_cells(page, scitab, scitab_rows):
    page.visit(scitab)
    drawn = page.execute_script("""return claimLists.get("scitab").section.claims.map((claim) => [
        claim.id, [...evidenceTable(claim.evidence[0].value).querySelector("table").rows].map(
            (row) => [...row.cells].map((cell) => cell.textContent.trim()))])""")
    assert len(drawn) == len(scitab_rows)
    for name, cells in drawn:
        row = scitab_rows[name]
        lines = [row["table_column_names"], *row["table_content_values"]]
        assert cells == [[plain(cell) for cell in line] for line in lines]


@pytest.mark.parametrize("width", [1366, 390])
def test_a_link_shows_its_claim_with_each_value_under_its_heading(page, scitab, width):
    page.visit(scitab, f"scitab.claim={MISALIGNED}", width)
    assert 0 <= page.rect("article")["top"] < page.rect(".claim")["bottom"] < 768
    cells = {cell.get_property("textContent"): cell.rect for cell in page.all(".table :is(th, td)")}
    assert cells["0.679"]["x"] == cells["F1 (train)"]["x"] < cells["F1 (test)"]["x"]
    assert "F1 (train)" in page.texts(".table b") and "[BOLD]" not in page.one("article").text
    assert page.tab().text == MISALIGNED


@pytest.mark.parametrize("width", [1366, 390])
def test_a_wide_table_fills_its_card_and_keeps_its_row_names(page, scitab, scitab_rows, width):
    widest = max(scitab_rows.values(), key=lambda row: len(row["table_column_names"]))
    page.visit(scitab, f"scitab.claim={widest['id']}", width)
    assert page.execute_script("return document.documentElement.scrollWidth") <= width
    frame = page.rect(".grid")
    assert frame["width"] > 0.9 * page.rect("article")["width"]
    page.execute_script("arguments[0].scrollLeft = 10000", page.one(".grid"))
    name, last = page.rect(".grid tbody th"), page.rect(".grid tbody td:last-child")
    assert frame["left"] <= name["left"] < name["right"] <= last["left"] < frame["right"]


def test_search_finds_cells_and_quoted_phrases(page, scitab, scitab_rows):
    def texts(row):
        cells = (cell for line in row["table_content_values"] for cell in line)
        fields = [row["claim"], row["table_caption"], *row["table_column_names"], *cells]
        return [" ".join(plain(text).lower().split()) for text in fields]

    counts = []
    page.visit(scitab)
    for typed, terms in {
        "TfIdf": ["tfidf"],
        "best model": ["best", "model"],
        '"Best  model"': ["best model"],
        "“best model” bleu": ["best model", "bleu"],
    }.items():
        rows = map(texts, scitab_rows.values())
        counts.append(sum(all(any(t in text for text in row) for t in terms) for row in rows))
        page.field("body", "search").send_keys(typed)
        assert page.texts(".status")[0].startswith(f"{counts[-1]:,} of 1,224 claims match")
        page.press("body", "Clear filters")
    assert all(counts) and counts[1] > counts[2] > counts[3]


def test_tables_in_other_notations_are_aligned_or_left_as_text(page, tmp_path):
    latex = "\\begin{tabular}{l|r}\nOslo & 763 \\\\\nBergen & 2250 \\\\\n\\end{tabular}"
    tables = {
        "\t2019\nOslo\t763": [["", "2019"], ["Oslo", "763"]],
        " | 2019\nP(a|b) | 763": [["", "2019"], ["P(a|b)", "763"]],
        "| | 2019 |\n|---|--:|\n| a \\| b | 763 |": [["", "2019"], ["a | b", "763"]],
        "City|2019\n<img src=x>|763": [["City", "2019"], ["<img src=x>", "763"]],
    }
    rows = [
        {"claim": f"Claim {n}.", "label": ("true", "false")[n % 2], "table": table}
        for n, table in enumerate([*tables, latex])
    ]
    write_csv(tmp_path / "my.csv", rows)
    options = {"claims": str(tmp_path / "my.csv")}
    folder = run(tmp_path / "m", lambda _: "support", tmp_path, "own_claims", options)
    report(tmp_path / "r.html", folder)
    page.visit(tmp_path / "r.html")
    assert sorted(page.tables()) == sorted(tables.values())
    assert page.texts(".table pre") == [latex]


def test_a_pair_of_wide_tables_is_stacked_with_the_changed_cell_marked(page, tmp_path):
    header = " | ".join(f"Column{n}" for n in range(14))
    rows = [
        {"claim": "It is 1.", "label": label, "pair": "p", "table": f"{header}\n{cells}"}
        for label, cells in {"true": "0 | " * 13 + "1", "false": "0 | " * 13 + "2"}.items()
    ]
    write_csv(tmp_path / "my.csv", rows)
    options = {"claims": str(tmp_path / "my.csv")}
    folder = run(tmp_path / "m", lambda _: "support", tmp_path, "own_claims", options)
    report(tmp_path / "r.html", folder)
    for width in (1366, 390):
        page.visit(tmp_path / "r.html", width=width)
        assert page.texts("td mark") == ["1", "2"]
        assert 0.9 * page.rect("article")["width"] < page.rect(".grid")["width"] < width
