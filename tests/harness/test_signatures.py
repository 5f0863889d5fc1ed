"""The signatures that the manual lists are those of official runs on the real rows."""

import re
from urllib.parse import urlsplit

import pytest
import stand_ins
from support import ROOT, Agreeable, about, evaluate, read_csv

TASKS = [
    *("climateviz_ct", "climateviz_claim_only", "scitab", "scitab_2class"),
    *(
        "chartcheck_test1",
        "chartcheck_test2",
        "claimsynth_ct",
        "claimsynth_ctt",
        "claimsynth_pairs",
    ),
]


@pytest.mark.slow
def test_the_manuals_signatures(real, generated, tmp_path, offline):
    picture = min((generated / "climateviz/charts").iterdir())
    stand_ins.build(tmp_path, read_csv(real / "full/climateviz/ClimateViz_test.csv"), [picture])
    (tmp_path / "scitab").symlink_to(real / "full/scitab")
    (images := tmp_path / "chartcheck/images").mkdir(parents=True)
    for name in ("test.csv", "test_two.csv"):
        (images.parent / name).symlink_to(real / "full/chartcheck" / name)
        for url in {row["chart_img"] for row in read_csv(images.parent / name)}:
            (images / urlsplit(url).path[1:]).symlink_to(picture)
    results = evaluate(None, tmp_path, TASKS, model=Agreeable(), log_samples=False)
    assert all(about(results, task)["official"] for task in TASKS)
    found = [re.sub(r"images:\w+", "images:…", about(results, t)["signature"]) for t in TASKS]
    assert "\n".join(found) in (ROOT / "docs/results.md").read_text(), "\n".join(found)
