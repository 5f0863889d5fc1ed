import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_claimtasks.scoring.triplets import json_graph
from lm_eval_claimtasks.scoring.triplets.parsing import graph_triplets, reply_graph, reply_triplets

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)

SEA = '{"subject": "Sea level", "relation": "rose by", "value": "9 cm"}'
ICE = '{"subject": "Ice", "relation": "fell to", "value": 4.5, "unit": null}'
GRAPH = f'{{"title": "Ocean", "facts": [{SEA}, {ICE}]}}'
BOTH = (("sea level", "rose by", "9 cm"), ("ice", "fell to", "4.5"))


@pytest.mark.parametrize(
    ("fields", "tail"),
    [
        ({"value": " 1.5 °C ", "time_range": "2020", "attribute": "heat"}, "1.5 °c"),
        ({"value": None, "time_range": "2020", "attribute": "heat"}, "2020"),
        ({"value": " ", "time_range": "null", "attribute": "Heat"}, "heat"),
        ({"value": 0, "time_range": "2020"}, "0"),
        ({"value": 0.0, "time_range": "2020"}, "0.0"),
        ({"value": False}, "false"),
        ({"value": "None"}, "none"),
        ({"value": float("nan"), "attribute": "heat"}, "heat"),
        ({"value": [1, None, 0]}, "[1, 0]"),
        ({"value": [], "time_range": {"start": 1990, "end": None}}, "{'start': 1990}"),
        ({"time_range": {"start": None}, "attribute": "heat"}, "heat"),
        ({"Object": "x", "attribute": "heat"}, "x"),
        ({"value": None, "value_range": {"min": 1, "max": 2}}, None),
        ({"value": 1, "relation": None}, None),
        ({"value": 1, "subject": ""}, None),
    ],
)
def test_the_tail_is_the_first_field_that_is_set(fields, tail):
    graph = {"facts": [{"subject": " Air ", "relation": "IS"} | fields]}
    assert graph_triplets(graph) == ((("air", "is", tail),) if tail else ())


@pytest.mark.parametrize(
    "reply",
    [
        f"### JSON Extraction:\n{GRAPH}\n\n### Fact-Checking Label:\nsupport",
        f"```json\n{json.dumps(json.loads(GRAPH), indent=2)}\n```",
        json.dumps(json.loads(GRAPH), indent="\t").replace("\n", "\r\n"),
        f'The {{chart}}\'s range [0, 1) is 5" wide }} {{ so: {GRAPH} and {{"label": "NEI"}}',
        GRAPH.replace("}", ",}").replace("]", ",]"),
        repr(json.loads(GRAPH)),
        GRAPH.replace('"subject"', "subject").replace('"relation"', "relation"),
        GRAPH.replace('"9 cm"', "9 cm"),
        GRAPH.replace('"rose by",', '"rose by", // the chart\'s words\n'),
        GRAPH.replace("}, {", "}\n{"),
        GRAPH.replace("facts", "Triplets"),
        GRAPH.replace("relation", "predicate").replace("value", "object"),
        GRAPH.replace('"title": "Ocean"', '"subject": "Ocean", "relation": null'),
        GRAPH[:-2] + ', {"subject": "Heat", "relation": "was", "value": 12',
        GRAPH[:-2] + ', {"subject": "Heat", "relation": "was", "value": "a } b',
        f"[{SEA}, {ICE}]",
        f'{{"facts": [{SEA}]}}\n{{"facts": [{ICE}]}}',
        f'{{"graph": {GRAPH}, "label": "support"}}',
        f'Like {{"subject": "...", "relation": "...", "value": "..."}}: {GRAPH}',
        f"<think>Perhaps {SEA} or\n(a, b, c)</think>{GRAPH}",
        '{"type": ["a", "b", "c"], "triplets": [["Sea level", "rose by", "9 cm"],\n'
        '["Ice", "fell to", 4.5]]}',
        '{"triplets": ["(Sea level, rose by, 9 cm)", "(Ice, fell to, 4.5)"]}',
        "(Sea level, rose by, 9 cm)\n(Ice, fell to, 4.5)\n(Heat, was, 1",
        "Triplets: (Sea level, rose by, 9 cm), (Ice, fell to, 4.5)\nLabel: support",
        "(subject, relation, object):\n1. **(Sea level, rose by, 9 cm)**\n(2) (Ice,fell to,4.5)",
        '- ("Sea level", "rose by", "9 cm")\n- (\'Ice\', \'fell to\', 4.5)\n- (a, b, None)',
    ],
)
def test_replies_as_models_write_them(reply):
    assert reply_triplets(reply) == BOTH


@pytest.mark.parametrize(
    ("reply", "triplet"),
    [
        ("(Ice, lost, 1,200 Gt)", ("ice", "lost", "1,200 gt")),
        ("(1,200 sites, saw, May 5, 2020)", ("1,200 sites", "saw", "may 5, 2020")),
        ("(CO2 (ppm, dry), was, 420 (approx.))", ("co2 (ppm, dry)", "was", "420 (approx.)")),
        ('("Paris, France", "had", "rain")', ("paris, france", "had", "rain")),
        ("('Earth's heat', 'rose', 'fast')", ("earth's heat", "rose", "fast")),
        ("{'subject': 'Earth's heat', 'relation': 'is', 'value': 0}", ("earth's heat", "is", "0")),
        ('{"subject": "a", "relation": "b", "value": 1,200}', ("a", "b", "1,200")),
        ('{"subject": "a", "relation": "b", "value": 5%, "unit": null}', ("a", "b", "5%")),
        ('{"subject": "a", "relation": "b", "value": 1e3,}', ("a", "b", "1000.0")),
        ("{'subject': 'a', 'relation': 'b', 'value': None, 'attribute': 'c'}", ("a", "b", "c")),
        ('{"subject": "a", "relation": "b", "value": NaN, "attribute": "c",}', ("a", "b", "c")),
        ('{"subject": "a", "relation": "b", "value": "\\ud83d x"}', ("a", "b", "\ufffd x")),
        ("(a, b, \udc00)", ("a", "b", "\ufffd")),
    ],
)
def test_awkward_parts(reply, triplet):
    assert reply_triplets(reply) == (triplet,)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "support",
        '{"label": "support"}',
        "The bars (red, green, blue) all rise.",
        '[{"subject": "(", "relation": "is", "value": ")", "unit',
        "Years:\n(1990, 2000, 2010)",
        "### Fact-Checking Label:\n(support, refute, NEI)",
        "Year | Heat | Rain\n1990 | 1 | 2",
        f"<think>{GRAPH}",
    ],
)
def test_replies_without_a_graph(reply):
    assert reply_graph(reply) is None


@pytest.mark.parametrize(
    ("reply", "triplets"),
    [
        (f"{GRAPH}\n\n### Fact-Che", BOTH),
        (f"Here is the graph:\n```json\n{GRAPH[:-10]}", BOTH[:1]),
        (f"The chart has two series.\n\n### JSON Extraction:\n{GRAPH[:-10]}", BOTH[:1]),
        (f"Okay, two facts. Wait, one.</think>It has two. They are {GRAPH[:-10]}", BOTH[:1]),
        (f"The line rises. One fact could be {SEA}, and another", ()),
        ("The line rises. Candidates:\n(sea level, rose by, 9 cm)\nThe axis is in", ()),
        (f"Got it, a draft:\n### JSON Extraction:\n{GRAPH}\nThe unit is", ()),
        (f"### JSON Extraction:\n{GRAPH}\nWait, the axis is in", ()),
    ],
)
def test_a_cut_off_reply_gives_no_triplets_from_its_thinking(reply, triplets):
    assert reply_triplets(reply, cut_off=True) == triplets


def test_the_graph_keeps_its_heading_and_every_field():
    assert reply_graph(f"Here: {GRAPH}.") == json.loads(GRAPH)
    assert reply_graph(GRAPH[:-10]) == {"title": "Ocean", "facts": [json.loads(SEA)]}
    assert reply_graph('{"triplets": []}') == {"facts": []}


def test_a_fact_too_broken_to_repair_costs_only_itself():
    for junk in ("(" * 17, "x" * 1_500):
        assert reply_triplets(f'[{SEA}, {SEA[:-1]}, "unit": "{junk}",}}, {ICE}]') == BOTH


def test_repeats_are_kept_up_to_the_limit():
    assert reply_triplets(SEA * 3) == BOTH[:1] * 3
    for fact in (SEA, "(a, b, c)\n"):
        assert len(reply_triplets(fact * 5_000)) == json_graph.MAX_FACTS


# Tags such as <think> are not drawn: they would be thinking, not text.
texts = st.text(st.sampled_from("ab Z1.,:'\"\\{}[]()\n|°é\ud83d"), max_size=10)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
facts = st.fixed_dictionaries(
    {"subject": texts, "relation": texts},
    optional={"value": values, "time_range": values, "attribute": texts},
)
graphs = st.fixed_dictionaries({"title": texts, "facts": st.lists(facts, min_size=1, max_size=3)})


@seeded
@given(graphs, st.sampled_from([None, 2]))
def test_valid_json_gives_the_same_triplets_as_its_graph(graph, indent):
    graph = json.loads(json_graph.without_lone_surrogates(json.dumps(graph, ensure_ascii=False)))
    reply = f"### JSON Extraction:\n{json.dumps(graph, indent=indent)}\n### Label: NEI"
    assert reply_triplets(reply) == graph_triplets(graph)


@settings(seeded, max_examples=25)
@given(graphs)
def test_a_cut_never_makes_a_new_triplet(graph):
    reply = json.dumps(graph)
    whole = reply_triplets(reply)
    for length in range(len(reply)):
        found = reply_triplets(reply[:length])
        assert found == whole[: len(found)]


PIECES = [
    *"{}[](),:\"'\\\n 1",
    '"subject":',
    '"relation":',
    '"value":',
    '"facts":',
    "NaN",
    "\ud800",
]


@seeded
@given(st.lists(st.sampled_from([*PIECES, SEA[:-1], "\\ud800", "1e999"]), max_size=40))
def test_any_reply_gives_a_graph_that_can_be_saved(pieces):
    reply = "".join(pieces)
    saved = json.dumps(reply_graph(reply), ensure_ascii=False, allow_nan=False).encode()
    assert graph_triplets(json.loads(saved)) == reply_triplets(reply)


@seeded
@given(values | graphs)
def test_any_value_gives_only_whole_encodable_triplets(graph):
    assert all(part.encode() for triplet in graph_triplets(graph) for part in triplet)


@pytest.mark.parametrize(
    "unit", ["{", "(", ':"', ":'a", "\n ", '\\"', "(a,", "{[}", '{"subject":1,"relation":[,}']
)
def test_a_megabyte_of_noise_neither_hides_the_graph_nor_swamps_json_repair(unit, monkeypatch):
    sizes = []
    monkeypatch.setattr(json_graph.json_repair, "loads", lambda text, **_: sizes.append(len(text)))
    assert reply_triplets(GRAPH + "{" + unit * (2**20 // len(unit))) == BOTH
    assert sum(sizes) <= json_graph.REPAIR_BUDGET_CHARS
