"""A generated folder is vouched for only while it holds what was generated."""

import shutil

import pytest
from support import edit_csv, loaded


@pytest.fixture(params=["with its list", "made before there was a list"])
def folder(request, generated, tmp_path):
    copy = shutil.copytree(generated, tmp_path / "data")
    if request.param != "with its list":
        (copy / "generated_checksums.json").unlink()
    return copy


@pytest.mark.parametrize("task", ["claimsynth_ctt", "claimsynth_pairs"])
def test_an_untouched_folder_has_no_departure(folder, task):
    found, listed = loaded(task, folder), (folder / "generated_checksums.json").exists()
    assert not found.departures and found.evidence_verified == listed
    assert found.notes == (() if listed else ("unverified images",))


def test_changed_labels_are_a_departure(folder):
    rows = folder / "climateviz/ClimateViz_test.csv"
    edit_csv(rows, lambda rows: [row.update(label="NEI") for row in rows])
    found = loaded("claimsynth_ct", folder)
    assert found.departures == ("1 altered file",) and not found.evidence_verified


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_another_picture_is_a_departure(generated, tmp_path, suffix):
    copy = shutil.copytree(generated, tmp_path / "data")
    first, *_, last = sorted({claim.images[0] for claim in loaded("claimsynth_ct", copy).claims})
    first.unlink()
    shutil.copy(last, first.with_suffix(suffix))
    assert loaded("claimsynth_ct", copy).departures == ("1 altered file",)
