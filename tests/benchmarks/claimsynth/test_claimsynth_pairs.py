import json
import re
from collections import Counter, defaultdict
from itertools import product
from pathlib import PurePosixPath
from statistics import mean, pstdev

import pytest
from claimsynth_checker import pair_label
from claimsynth_undrawn import SEEDS, undrawn

HIDDEN = {"label", "operation", "claim_id_pair"}


def dev_pairs(data):
    pairs = defaultdict(dict)
    for row in data.release("dev", 1):
        pairs[row["claim_id_pair"]][row["label"]] = row
    del pairs["no pair"]
    return [(pair["Supported"], pair["Refuted"]) for pair in pairs.values()]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_label_follows_from_the_evidence_with_room_to_see(seed):
    data = undrawn(seed)
    for row in data.labelled(1):
        label, room = pair_label(row["claim"], row["caption"], data.scores(row["evi_path"]))
        assert label == row["label"], row
        assert room >= {"table": 1, "figure": 8}[row["evi_type"]], row
    for row in data.labelled(2):
        for position in ("evidence_id_1", "evidence_id_2"):
            label, _ = pair_label(row["claim"], row["caption"], data.scores(row[position]))
            assert (label == "Supported") == (position == row["label"]), row


def test_the_halves_of_a_pair_differ_in_their_numbers_alone():
    data, operations = undrawn(0), set()
    for one, other in dev_pairs(data):
        differing = {field for field in one if one[field] != other[field]}
        assert differing - {"evi_path_original"} == {"claim_id", "evi_path", "label"}
        assert data.data(one["evi_path"]).style == data.data(other["evi_path"]).style
        before, after = (cells(data, row) for row in (one, other))
        if one["operation"] == "Change the cell values":
            assert sum(a != b for a, b in zip(before, after, strict=True)) == 1
        else:
            assert sorted(before) == sorted(after)
        operations.add(one["operation"])
    assert len(dev_pairs(data)) == 150
    assert len(operations) == 4


def cells(data, row):
    return [score for column in data.scores(row["evi_path"]).values() for score in column.values()]


@pytest.mark.parametrize(
    "cue",
    [
        lambda data, row: row["claim_id"],
        lambda data, row: int(row["claim_id"][-1]) % 2,
        lambda data, row: cells(data, row),
        lambda data, row: cells(data, row)[::-1],
        lambda data, row: mean(cells(data, row)),
        lambda data, row: pstdev(cells(data, row)),
    ],
    ids=["id", "id parity", "first cells", "last cells", "mean", "spread"],
)
def test_the_edited_half_cannot_be_picked_without_the_claim(cue):
    cues = [
        (cue(data, supported), cue(data, refuted))
        for data in map(undrawn, SEEDS)
        for supported, refuted in dev_pairs(data)
    ]
    greater = [supported > refuted for supported, refuted in cues if supported != refuted]
    standard_error = 0.5 / len(greater) ** 0.5
    assert abs(mean(greater) - 0.5) < 3 * standard_error


def test_subtask_2_positions_are_balanced_and_do_not_follow_the_id():
    rows = undrawn(0).release("dev", 2)
    assert Counter(row["label"] for row in rows) == {"evidence_id_1": 75, "evidence_id_2": 75}
    assert 25 < sum(row["label"] == "evidence_id_1" for row in rows[::2]) < 50
    assert 25 < sum(row["label"] == "evidence_id_1" for row in rows[:75]) < 50


def test_every_form_of_a_table_has_the_same_cells():
    data = undrawn(0)
    for row in (row for row in data.labelled(1) if row["evi_type"] == "table"):
        printed = data.data(row["evi_path"]).rows
        path = row["evi_path"].replace("tables_png", "tables_json").replace(".png", ".json")
        table = json.loads(data.data(path))
        assert [table["table_column_names"], *table["table_content_values"]] == printed
        lines = data.data(row["evi_path_original"]).splitlines()
        if row["evi_path_original"].endswith(".tex"):
            found = [line.removesuffix(r" \\").split(" & ") for line in lines if "&" in line]
        else:
            found = [re.findall(r"<t[hd]>(.*?)</t[hd]>", line) for line in lines[1:-1]]
        assert found == printed


@pytest.mark.parametrize("split", ["dev", "test"])
def test_the_smallest_folder_has_some_of_everything(split):
    data = undrawn(0, charts=1)
    rows = [row for row in data.labelled(1) if f"/{split}/" in row["evi_path"]]
    for task in (1, 2):
        kinds = {(row["evi_type"], row["use_context"]) for row in data.release(split, task)}
        assert kinds == set(product(("table", "figure"), ("no", "yes", "other sources")))
    sources = [row["evi_path_original"] for row in rows if row["evi_type"] == "table"]
    assert {PurePosixPath(path).suffix for path in sources} == {".tex", ".html"}
    unpaired = [row for row in rows if "no pair" in (row.get("claim_id_pair"), row.get("pair"))]
    assert sorted(row["label"] for row in unpaired) == ["Refuted", "Supported"]
    papers = {row["paper_path"] for row in rows}
    assert len(papers) >= 2
    for path in papers:
        sections = json.loads(data.data(path))["full_text"]
        assert "Conclusion" in [section["section_name"] for section in sections]


def test_test_rows_hide_what_the_real_ones_hide():
    data = undrawn(0, charts=1)
    assert not any(HIDDEN & row.keys() for row in data.release("test", 1))
    assert not any((HIDDEN | {"paper_id"}) & row.keys() for row in data.release("test", 2))
    assert data.published(1)["labels"] == ["Supported", "Refuted"]
    assert data.published(2)["labels"] == ["evidence_id_1", "evidence_id_2"]


def test_seeds_share_no_claim_id():
    ids = [row["claim_id"] for seed in SEEDS for row in undrawn(seed).labelled(1)]
    assert len(ids) == len(set(ids))
