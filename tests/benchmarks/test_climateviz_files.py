"""ClimateViz files as people have them, and damaged ones."""

import csv
import io
import json
import shutil
import unicodedata
from pathlib import Path

import pytest
from support import FAST_TRIPLETS, edit_csv, evaluate, loaded, read_csv, write_csv

from lm_eval_claimtasks.benchmarks.climateviz.tables import decode_table
from lm_eval_claimtasks.core.errors import ClaimTasksError

TEST_CSV, TABLES = "climateviz/ClimateViz_test.csv", "climateviz/tables.csv"


def docs(folder, task="climateviz_ctt", **options):
    found = loaded(task, folder, **options)
    return [found.doc(claim) for claim in found.claims]


def resaved(rows, delimiter=",", **cells):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter)
    writer.writerow(rows[0])
    writer.writerows([cells.get(k, str)(v) for k, v in row.items()] for row in rows)
    return out.getvalue()


def with_header(rows, change):
    header, _, body = resaved(rows).partition("\r\n")
    return f"{change(header)}\r\n{body}"


RESAVED = {
    "byte-order mark and CRLF": lambda rows: (
        "\ufeff" + resaved(rows).replace("\n", "\r\n").replace("\r\r", "\r")
    ),
    "semicolons": lambda rows: "sep=;\n" + resaved(rows, ";"),
    "tabs": lambda rows: resaved(rows, "\t"),
    "blank rows": lambda rows: resaved(rows).replace("\r\n", "\r\n\r\n,,\r\n"),
    "title": lambda rows: "ClimateViz; test, copy\n\n" + resaved(rows),
    "header case": lambda rows: with_header(
        rows, lambda h: h.title().replace("_", " ").replace(",", " , ")
    ),
    "label case": lambda rows: resaved(rows, label=lambda label: f" {label.swapcase()} "),
    "float ids": lambda rows: resaved(rows, classification_id=lambda number: f"{number}.0"),
    "grouped ids": lambda rows: resaved(rows, classification_id=lambda number: f"{int(number):,}"),
    "sorted": lambda rows: resaved(rows[::-1]),
}


@pytest.mark.parametrize("name", [TEST_CSV, TABLES])
@pytest.mark.parametrize("kind", RESAVED)
def test_a_csv_saved_again_gives_the_same_documents(data, kind, name):
    clean = docs(data)
    (data / name).write_bytes(RESAVED[kind](read_csv(data / name)).encode())
    assert docs(data) == clean


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            {"label": "maybe"},
            r"(?s)ClimateViz_test.csv has faulty rows \(2\).*row 3: the label 'maybe'",
        ),
        ({"generated fact": " "}, "row 3: generated_fact is empty"),
        ({"classification_id": "5.8E+08"}, "row 3: a spreadsheet has rounded"),
    ],
)
def test_faulty_rows_are_counted_and_named(data, cells, message):
    edit_csv(data / TEST_CSV, lambda rows: [row.update(cells) for row in rows[1:3]])
    with pytest.raises(ClaimTasksError, match=message):
        docs(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "empty"),
        (lambda content: content[: content.index(b"\n") + 40], "row 2"),
        (lambda content: content + b'1,"cut', "cut off"),
        (lambda content: content.partition(b"\n")[0], "no rows"),
        (lambda content: content.replace(b"label", b"verdict", 1), "lacks label"),
        (lambda content: content.replace(b"source", b"Label", 1), "same name"),
        (lambda content: content + b"\xb0C", "not UTF-8"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_a_damaged_csv_is_refused(data, damage, message):
    (data / TEST_CSV).write_bytes(damage((data / TEST_CSV).read_bytes()))
    with pytest.raises(ClaimTasksError, match=message):
        docs(data)


def charts_named(folder, *charts):
    """Each chart is (id, caption, title, file name). Returns each id's image, where it has one."""
    root = folder / "climateviz"
    pictures = sorted((root / "charts").iterdir())
    contents = [path.read_bytes() for path in pictures]
    for path in [*pictures, *root.glob("*.csv")]:
        path.unlink()
    rows = []
    for (number, caption, title, name), content in zip(charts, contents, strict=False):
        cells = {"classification_id": number, "annotated_title": caption, "title": title}
        rows.append(cells | {"generated fact": f"Claim {len(rows)}", "label": "NEI"})
        (root / "charts" / name).write_bytes(content)
    write_csv(folder / TEST_CSV, rows)
    claims = loaded("climateviz_ct", folder, skip_missing=True).claims
    return {claim.text: claim.images[0].name for claim in claims}


def test_charts_are_found_by_id_caption_or_title_and_never_guessed(data):
    decomposed = unicodedata.normalize("NFD", "Température.JPG")
    assert charts_named(
        data,
        (1, "", "a.png", "1.PNG"),
        (2, '"Rain/Snow (1990-2000)"', "b.png", "_rain_snow_1990_2000_.jpeg"),
        (3, "Température", "c.png", decomposed),
        (4, "Four", "Own title.png", "Own title.png"),
        (5, "Five", "shared.png", "shared.png"),
        (6, "Six", "shared.png", "other.png"),
        (7, "One caption", "d.png", "one_caption.png"),
        (8, "One caption", "e.png", "8.png"),
        (9, "First of an id", "f.png", "9.png"),
        (9, "Second of an id", "g.png", "second_of_an_id.png"),
        (580000211, "Shared in the real files", "h.png", "580000211.png"),
    ) == {
        "Claim 0": "1.PNG",
        "Claim 1": "_rain_snow_1990_2000_.jpeg",
        "Claim 2": decomposed,
        "Claim 3": "Own title.png",
        "Claim 7": "8.png",
        "Claim 9": "second_of_an_id.png",
    }


def test_nested_and_linked_folders_with_clutter(data, tmp_path):
    clean = docs(data)
    charts = data / "climateviz/charts"
    elsewhere = shutil.move(charts, tmp_path / "elsewhere")
    (charts / "a/b").mkdir(parents=True)
    (charts / "a/b/link").symlink_to(elsewhere)
    (charts / "a/loop").symlink_to(charts)
    for path in list(elsewhere.iterdir()):
        (charts / f"._{path.name}").write_bytes(b"resource fork")
        shutil.copy(path, charts / "a" / path.name.upper())
    assert docs(data) == clean


def test_two_different_files_for_one_chart_are_refused(data):
    first, second = sorted((data / "climateviz/charts").iterdir())[:2]
    shutil.copy(second, first.with_suffix(".jpg"))
    with pytest.raises(ClaimTasksError, match=f"(?s)two different files.*{first.stem}"):
        docs(data)


@pytest.mark.slow
def test_missing_charts_stop_the_run_unless_it_is_to_be_partial(server, data):
    claims = loaded("climateviz_ct", data).claims
    claims[0].images[0].unlink()
    left = sum(claim.cluster != claims[0].cluster for claim in claims)
    with pytest.raises(ClaimTasksError) as raised:
        evaluate(server, data, "climateviz_tt,climateviz_ctt")
    for part in (
        "no chart",
        "climateviz/charts",
        "ask the authors",
        "climateviz_tt",
        "skip_missing",
    ):
        assert part in str(raised.value)
    assert server.seen == []
    row = evaluate(server, data, "climateviz_ctt", {"skip_missing": True})["results"]
    assert f"partial: {left} of" in row["climateviz_ctt"]["alias"] and len(server.seen) == left


def test_tables_are_never_mismatched(data):
    edit_csv(data / TABLES, lambda rows: rows.append(rows[0] | {"table": "another"}))
    with pytest.raises(ClaimTasksError, match="rows 2 and .*two tables"):
        docs(data)
    charts_named(data, (1, "One", "", "1.png"), (2, "Two", "", "2.png"))
    write_csv(data / TABLES, [{"annotated_title": "two", "table": "B"}])
    assert [doc["table"] for doc in docs(data, skip_missing=True)] == ["B"]
    write_csv(data / TABLES, [{"classification_id": 1, "annotated_title": "Two", "table": "B"}])
    with pytest.raises(ClaimTasksError, match="row 2: .*different charts"):
        docs(data)


def test_byte_tokens_are_decoded():
    assert decode_table("CO<0xE2><0x82><0x82> | a <0x0A> 1 | 2") == "CO₂ | a\n1 | 2"


def test_gold_graphs_are_checked_before_inference(data):
    chart = read_csv(data / TEST_CSV)[0]["classification_id"]
    graph = data / f"climateviz/graphs/{chart}.json"
    graph.write_text(json.dumps({"facts": []}))
    with pytest.raises(ClaimTasksError, match="no fact with"):
        docs(data, "climateviz_ct_explain", **FAST_TRIPLETS)
    graph.unlink()
    with pytest.raises(ClaimTasksError, match="no gold graph.*claimtasks graphs"):
        docs(data, "climateviz_ct_explain", **FAST_TRIPLETS)


@pytest.mark.slow
def test_the_real_test_file_is_official_however_it_is_saved(real, tmp_path):
    clean = loaded("climateviz_claim_only", real / "full")
    assert clean.split.is_whole(10_004) and len({claim.id for claim in clean.claims}) == 10_004
    assert len({claim.cluster for claim in clean.claims}) == 2_478
    (tmp_path / "climateviz").mkdir()
    rows = read_csv(real / "full" / TEST_CSV)
    (tmp_path / TEST_CSV).write_bytes(RESAVED["semicolons"](rows[::-1]).encode())
    assert loaded("climateviz_claim_only", tmp_path).split.is_whole(10_004)
    rows[0]["label"] = "NEI" if rows[0]["label"] != "NEI" else "refute"
    write_csv(tmp_path / TEST_CSV, rows)
    assert loaded("climateviz_claim_only", tmp_path).split.notes == ("custom data",)


def test_a_faulty_claim_in_another_split_does_not_stop_this_one(data):
    clean = docs(data)
    edit_csv(data / "climateviz/ClimateViz_train.csv", lambda rows: rows[0].update(label=""))
    assert docs(data) == clean


def test_only_the_rows_can_be_verified_and_custom_rows_are_not_partial(data):
    notes = {"ct": ["images"], "ctt": ["images", "tables"], "tt": ["tables"], "claim_only": []}
    for setting, kinds in notes.items():
        found = loaded(f"climateviz_{setting}", data)
        assert found.notes == tuple(f"unverified {kind}" for kind in kinds)
        assert not found.departures and not found.evidence_verified
        assert found.split.describe(len(found.claims)) == ["custom data", "24 claims"]


def test_each_file_is_read_once_until_it_changes(data, monkeypatch):
    read, original = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path) or original(path))
    tasks = "climateviz_ctt_explain", "climateviz_ct", "sciclaimeval_test", "sciclaimeval_val"
    for task in tasks:
        docs(data, task)
    assert (data / TEST_CSV) in read and read.count(data / TEST_CSV) == 1
    read.clear()
    for task in tasks:
        docs(data, task)
    assert read == []
    edit_csv(data / TABLES, lambda rows: [row.update(table="new") for row in rows])
    assert {doc["table"] for doc in docs(data)} == {"new"}
