import pytest
from in_process import as_json


@pytest.mark.slow
def test_the_audit(real, offline):
    found = as_json("audit", "--data", real / "full")
    assert found["climateviz"]["blind_acc"] == pytest.approx(0.922, abs=0.002)
    assert found["climateviz"]["majority_acc"] == 3901 / 10004
    assert found["climateviz"]["cues"]["refute"][0] == ".0"
    assert found["claimsynth"]["blind_acc"] <= 0.38
