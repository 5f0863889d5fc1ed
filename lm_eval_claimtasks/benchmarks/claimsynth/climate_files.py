"""The simulated charts in ClimateViz's layout."""

import csv
import io
import json
from collections.abc import Iterator
from itertools import chain, count, islice

from lm_eval_claimtasks.benchmarks.claimsynth.charts import SOURCE, TYPES, SimulatedChart
from lm_eval_claimtasks.benchmarks.claimsynth.draws import Draws
from lm_eval_claimtasks.benchmarks.claimsynth.pictures import GeneratedFile
from lm_eval_claimtasks.benchmarks.claimsynth.siblings import SIBLINGS, LabelledClaim, siblings

SPLITS = ("test", "dev", "train")
# Thirteen digits, where ClimateViz's ids have nine.
FIRST_ID = 9 * 10**12


def split_charts(
    split: str, test_charts: int, seed: int
) -> Iterator[tuple[str, SimulatedChart, list[LabelledClaim]]]:
    """Each chart with its id and claims. A larger size adds charts and changes none."""
    size = {
        "test": test_charts,
        "dev": SIBLINGS * max(2, test_charts // 25),
        "train": SIBLINGS * max(1, test_charts // 75),
    }[split]
    first_id = FIRST_ID + Draws(seed, "ids").below(10**5) * 10**7 + SPLITS.index(split) * 10**6
    charts = chain.from_iterable(siblings(Draws(seed, "charts", split, n)) for n in count())
    for chart_id, (chart, claims) in enumerate(islice(charts, size), first_id):
        yield str(chart_id), chart, claims


def claim_row(chart_id: str, chart: SimulatedChart, claim: LabelledClaim) -> dict[str, str]:
    return {
        "classification_id": chart_id,
        "title": f"{chart_id}.png",
        "fact": claim.fact,
        "annotated_title": chart.topic.caption,
        "type": TYPES[chart.topic.mark],
        "source": SOURCE,
        "generated fact": claim.text,
        "label": claim.label,
    }


def climate_files(test_charts: int, seed: int) -> Iterator[GeneratedFile]:
    tables = []
    for split in SPLITS:
        rows, annotated = [], []
        for chart_id, chart, claims in split_charts(split, test_charts, seed):
            for claim in claims:
                rows.append(claim_row(chart_id, chart, claim))
                annotated.append(rows[-1] | {"reasoning_types": claim.reasoning})
            tables.append({"classification_id": chart_id, "table": chart.table()})
            yield f"climateviz/charts/{chart_id}.png", chart.plot()
            yield f"climateviz/graphs/{chart_id}.json", json.dumps(chart.graph())
        yield f"climateviz/ClimateViz_{split}.csv", _csv(rows)
        if split == "test":
            yield "climateviz/annotated_reasoning.csv", _csv(annotated)
    yield "climateviz/tables.csv", _csv(tables)


def _csv(rows: list[dict[str, str]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
