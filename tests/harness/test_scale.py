"""The whole ClimateViz test file."""

from collections import Counter

import pytest
import stand_ins
from support import claimtasks, lm_eval_arguments, peak_megabytes, read_csv, results_in


@pytest.mark.slow
def test_10004_claims_each_with_its_own_chart_and_table(real, generated, server, tmp_path):
    rows = read_csv(real / "full/climateviz/ClimateViz_test.csv")
    evidence = stand_ins.build(tmp_path / "data", rows, (generated / "climateviz/charts").iterdir())
    arguments = lm_eval_arguments(
        server, tmp_path / "data", "climateviz_ctt", None, {"num_concurrent": 4}
    )
    logging = "--log_samples", "--output_path", tmp_path / "run", "--use_cache", tmp_path / "cache"
    assert peak_megabytes(*arguments, *logging) < 1500

    def table_in(text):
        return text.partition("from the chart:\n")[2].partition("\n\n")[0]

    assert Counter(
        (seen.claim, *seen.images, table_in(seen.text)) for seen in server.seen
    ) == Counter(
        (row["generated fact"].strip(), *evidence[row["classification_id"], row["annotated_title"]])
        for row in rows
    )
    row = results_in(tmp_path / "run")["results"]["climateviz_ctt"]
    assert (row["alias"], row["acc,none"]) == (
        "climateviz_ctt (unverified images; unverified tables)",
        3051 / 10004,
    )
    said = claimtasks("report", tmp_path / "run", "-o", tmp_path / "report.html").stdout
    assert "not shown" not in said and (tmp_path / "report.html").stat().st_size < 50_000_000
