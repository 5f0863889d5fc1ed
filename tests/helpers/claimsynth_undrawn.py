"""A generated folder held in memory, with its pictures left undrawn."""

import csv
import io
import json
from fractions import Fraction
from functools import cache

from lm_eval_claimtasks.benchmarks.claimsynth.climate_files import climate_files
from lm_eval_claimtasks.benchmarks.claimsynth.generate import DEFAULT_CHARTS
from lm_eval_claimtasks.benchmarks.claimsynth.pair_files import pair_files

SEEDS = (0, 1, 2)


class Undrawn:
    def __init__(self, charts, seed):
        listed = [*climate_files(charts, seed), *pair_files(charts, seed)]
        self.files = dict(listed)
        assert len(self.files) == len(listed), "two files share a name"

    def csv(self, name):
        return list(csv.DictReader(io.StringIO(self.files[f"climateviz/{name}.csv"])))

    def rows(self, *splits):
        return [row for split in splits for row in self.csv(f"ClimateViz_{split}")]

    def tables(self):
        return {row["classification_id"]: row["table"] for row in self.csv("tables")}

    def plot(self, chart_id):
        return self.files[f"climateviz/charts/{chart_id}.png"]

    def data(self, path):
        return self.files[f"sciclaimeval/data/{path}"]

    def release(self, split, task):
        return json.loads(self.data(f"{split}_task{task}_release.json"))

    def published(self, task):
        results = json.loads(self.files["sciclaimeval/complete_run_results.json"])
        return results["tasks"][str(task)]

    def labelled(self, task):
        """Dev rows, then test rows with what the results file adds to them."""
        samples = {sample["id"]: sample for sample in self.published(task)["samples"]}
        key = "claim_id" if task == 1 else "sample_id"
        return self.release("dev", task) + [r | samples[r[key]] for r in self.release("test", task)]

    def scores(self, path):
        """The numbers in a table or figure, by data set and then by method."""
        picture = self.data(path)
        if path.startswith("figures/"):
            return {
                name: {line.name: Fraction(str(line.heights[x])) for line in picture.series}
                for x, name in enumerate(picture.x_labels)
            }
        (_, *names), *rows = picture.rows
        return {name: {r[0]: Fraction(r[x]) for r in rows} for x, name in enumerate(names, 1)}


@cache
def undrawn(seed, charts=DEFAULT_CHARTS):
    return Undrawn(charts, seed)
