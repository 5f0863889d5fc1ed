import json
from collections import Counter, defaultdict
from fractions import Fraction

import pytest
from claimsynth_checker import CHART_RULES, ChartTable, chart_label
from claimsynth_undrawn import SEEDS, undrawn
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from lm_eval_claimtasks.benchmarks.claimsynth.generate import DEFAULT_SEED, VERSION, climate_rows
from lm_eval_claimtasks.core.fingerprints import fingerprint

SPLITS = ("test", "dev", "train")
LABELS = ["NEI", "refute", "support"]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_label_follows_from_the_table_with_room_to_see(seed):
    data, rules = undrawn(seed), set()
    tables = {chart_id: ChartTable(text) for chart_id, text in data.tables().items()}
    for row in data.rows(*SPLITS):
        table = tables[row["classification_id"]]
        label, room, rule = chart_label(row["generated fact"], table)
        assert label == row["label"], row
        low, *_, high = map(Fraction, data.plot(row["classification_id"]).y_labels)
        assert room >= (high - low) / 20, row
        assert chart_label(row["fact"], table)[0] == "support", row
        assert (row["fact"] == row["generated fact"]) == (label == "support"), row
        rules.add(rule)
    assert len(rules) == len(CHART_RULES)


@pytest.mark.parametrize(
    ("claim", "label"),
    [
        ("In 1990, the rain at Ys was about 20 cm.", "support"),
        ("In 1990, the rain at Ys was about 20 mm.", "refute"),
        ("In 1989, the rain at Ys was about 200 mm.", "NEI"),
        ("In 1990, the rain at Mu was about 200 mm.", "NEI"),
        ("From 1990 to 1992, the rain at Ys showed a downward trend.", "refute"),
        ("From 1990 to 1992, the rain at Ys was highest in 1992.", "support"),
    ],
)
def test_the_checker_on_known_answers(claim, label):
    table = "TITLE | Rain at Ys\nYear | Ys (mm)\n1990 | 200\n1991 | 400\n1992 | 700"
    assert chart_label(claim, ChartTable(table))[0] == label


@pytest.mark.parametrize("seed", SEEDS)
def test_each_caption_and_claim_takes_each_label_once(seed):
    labels = defaultdict(list)
    for row in undrawn(seed).rows(*SPLITS):
        labels[row["annotated_title"], row["type"], row["generated fact"]].append(row["label"])
    assert all(sorted(found) == LABELS for found in labels.values())


@pytest.mark.parametrize(
    "features", [{"ngram_range": (1, 2)}, {"analyzer": "char", "ngram_range": (2, 4)}]
)
def test_classifiers_that_see_no_chart_are_at_chance(features):
    def examples(rows):
        texts = [f"{row['annotated_title']} {row['generated fact']}" for row in rows]
        return texts, [row["label"] for row in rows]

    # One label a text on both sides, or the siblings would hold any classifier at a third.
    train, *others = (examples(first_siblings(undrawn(seed))) for seed in SEEDS)
    classifier = make_pipeline(TfidfVectorizer(**features), LogisticRegression(C=5, max_iter=300))
    classifier.fit(*train)
    assert classifier.score(*train) > 0.6
    assert sum(classifier.score(*other) for other in others) / len(others) <= 0.38
    assert classifier.score(*examples(undrawn(SEEDS[1]).rows("test"))) <= 0.38


def first_siblings(data):
    rows = {}
    for row in data.rows(*SPLITS):
        rows.setdefault((row["annotated_title"], row["generated fact"]), row)
    return rows.values()


@pytest.mark.parametrize(
    "cue",
    [
        lambda number, row, plot: number % 12,
        lambda number, row, plot: int(row["classification_id"]) % 6,
        lambda number, row, plot: (len(plot.x_labels), plot.mark),
        lambda number, row, plot: plot.style.colours[0],
    ],
    ids=["row order", "id", "shape", "colour"],
)
def test_nothing_beside_the_numbers_tells_the_label(cue):
    counts = defaultdict(Counter)
    for seed in SEEDS:
        data = undrawn(seed)
        for number, row in enumerate(data.rows("test")):
            counts[cue(number, row, data.plot(row["classification_id"]))][row["label"]] += 1
    best = sum(max(found.values()) for found in counts.values())
    assert best / sum(found.total() for found in counts.values()) <= 0.38


def test_the_default_is_pinned():
    """If this fails on purpose, raise VERSION with the digests."""
    data = undrawn(DEFAULT_SEED)
    texts = {name: text for name, text in data.files.items() if isinstance(text, str)}
    pictures = {name: repr(picture) for name, picture in data.files.items() if name not in texts}
    assert len(data.rows("test")) == 1500
    assert (VERSION, fingerprint(texts)) == (1, "29f59660c10fbfa0")
    assert fingerprint(pictures) == "59ea2af20a5d3a2a"


def test_the_default_covers_every_design_and_reasoning_type():
    data = undrawn(DEFAULT_SEED)
    annotated = data.csv("annotated_reasoning")
    types = Counter(row.pop("reasoning_types") for row in annotated)
    assert annotated == data.rows("test")
    assert len(types) == 9
    assert min(types.values()) >= 60
    plots = [data.plot(row["classification_id"]) for row in annotated]
    assert len({(p.mark, len(p.series), bool(p.series[0].spreads)) for p in plots}) == 6


def test_graphs_state_the_numbers_of_the_table():
    data = undrawn(DEFAULT_SEED)
    for chart_id, text in data.tables().items():
        table, stated = ChartTable(text), defaultdict(dict)
        for fact in json.loads(data.files[f"climateviz/graphs/{chart_id}.json"])["facts"]:
            place, when = fact["subject"].split(" at ")[1].split()[0], fact["time_range"]
            assert fact["unit"] == table.unit
            if best := {"was highest in": max, "was lowest in": min}.get(fact["relation"]):
                assert table.at(place, when) == best(table.columns[place].values())
            else:
                bound = fact["relation"].removeprefix("had ").capitalize()
                assert fact["subject"].endswith(when)
                stated[place if bound == "Was" else bound][when] = Fraction(fact["value"])
        assert stated == table.columns


@pytest.mark.parametrize("charts", [1, 2, 6, 7])
def test_small_sizes_are_exact_and_start_the_default(charts):
    rows = climate_rows("test", charts, DEFAULT_SEED)
    assert rows == undrawn(DEFAULT_SEED).rows("test")[: 4 * charts]
    assert len({row["classification_id"] for row in rows}) == charts
    assert min(sum(row["label"] == label for row in rows) for label in LABELS) >= charts


def test_splits_and_seeds_share_no_chart_and_dev_has_shots_of_every_label():
    parts = [climate_rows(split, 1, seed) for split in SPLITS for seed in SEEDS]
    ids = [chart for rows in parts for chart in {row["classification_id"] for row in rows}]
    assert len(ids) == len(set(ids))
    assert all(len(chart_id) == 13 for chart_id in ids)
    assert Counter(row["label"] for row in climate_rows("dev", 1, 0)) == dict.fromkeys(LABELS, 8)
