"""A user's own claims: files as people have them, mapped data sets, and every command."""

import json
from pathlib import Path

import lm_eval
import pytest
from chat_server import ChatServer, digest
from PIL import Image
from support import evaluate, loaded, write_csv
from test_climateviz_files import RESAVED
from typer.testing import CliRunner

from lm_eval_claimtasks.analysis.audit import audits
from lm_eval_claimtasks.benchmarks.own_claims.prompts import verdict
from lm_eval_claimtasks.cli import main as cli
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.tasks.catalog import find_task, pack_config
from lm_eval_claimtasks.tasks.loading import load
from lm_eval_claimtasks.tasks.spec import TaskSpec

COLOURS = ("red", "blue", "green")
COLUMNS = ("id", "claim", "label", "image", "table", "pair", "Topic")
ROWS = [
    dict(zip(COLUMNS, row, strict=True))
    for row in [
        ("1", "It is red.", "Supported", "pics/red.png", "", "7", "one"),
        ("2", "It is red.", "REFUTES", "pics/blue.png", "", "7", "one"),
        ("3", "Both are blue, é.", "false", "pics/blue.png; pics\\green.png", "", "", "two"),
        ("4", "It has <image> and {{label}}.", "true", "", "a | b\n1 | 2", "", ""),
    ]
]
HEAD = "task: mine\nclass: !function lm_eval_claimtasks.harness.own_claims.OwnClaims\n"


def with_pictures(folder):
    (folder / "pics").mkdir()
    for colour in COLOURS:
        Image.new("RGB", (20, 20), colour).save(folder / f"pics/{colour}.png")
    return folder


@pytest.fixture
def folder(tmp_path):
    return with_pictures(tmp_path)


def own(folder, rows=ROWS, name="my.csv"):
    if rows:
        write_csv(folder / name, rows)
    return loaded("own_claims", folder / "unused", claims=str(folder / name))


def mapped(folder, kwargs, more=""):
    (folder / "mine.yaml").write_text(f"{HEAD}dataset_kwargs: {json.dumps(kwargs)}\n{more}")
    return load(find_task("mine", folder), Options())


def docs(found):
    return {claim.id: found.doc(claim) for claim in found.claims}


def test_the_fields_labels_clusters_and_facets(folder):
    found = own(folder)
    claims = sorted(found.claims, key=lambda claim: claim.id)
    assert [c.label for c in claims] == ["support", "refute", "refute", "support"]
    assert [[p.stem for p in c.images] for c in claims] == [
        ["red"],
        ["blue"],
        ["blue", "green"],
        [],
    ]
    assert [c.cluster for c in claims] == ["1", "1", "1", "4"]
    assert [c.facets["topic"] for c in claims] == [["one"], ["one"], ["two"], ["unknown"]]
    assert found.split.describe(4) == ["custom data", "4 claims"] and not found.split.is_whole(4)
    assert found.spec.figures(found.split.release) == () and pack_config(found.spec)


def test_the_labels_and_metrics_follow_the_file_and_are_recorded(folder):
    two = own(folder)
    three = own(folder, [{"claim": "a", "label": "Not enough info"}, {"claim": "b", "label": "no"}])
    assert two.spec.setting.labels == ("support", "refute") and "pair_acc" in two.spec.metrics
    assert three.spec.setting.labels[2] == "NEI" and "pair_acc" not in three.spec.metrics
    for found in (two, three):
        recorded = json.loads(json.dumps(found.spec.recorded()))
        assert TaskSpec.from_recorded("own_claims", recorded) == found.spec
        assert ("NEI" in verdict(found.doc(found.claims[0]))) == (found is three)


def test_the_prompt(folder):
    doc = docs(own(folder))["3"] | {"caption": "C", "table": "T", "context": "X"}
    assert verdict(doc) == (
        "<image>\n<image>\nCaption: C\n\nTable:\nT\n\nContext: X\n\n"
        "Check a claim against the evidence above. The labels are:\n"
        "- support: the claim is true.\n- refute: the claim is false.\n\n"
        "Reply with one word, support or refute, for this claim.\nClaim: Both are blue, é."
    )


@pytest.mark.parametrize("kind", RESAVED)
@pytest.mark.parametrize("columns", [COLUMNS, COLUMNS[1:]], ids=["ids", "no ids"])
def test_a_csv_saved_again_gives_the_same_documents(folder, kind, columns):
    rows = [{name: row[name] for name in columns} for row in ROWS]
    clean = docs(own(folder, rows))
    (folder / "again.csv").write_bytes(RESAVED[kind](rows).encode())
    assert docs(own(folder, None, "again.csv")) == clean


@pytest.mark.parametrize("name", ["pandas.csv", "my.jsonl", "my.json", "my.parquet"])
def test_what_pandas_writes_gives_the_same_documents(folder, name):
    import pandas

    clean = docs(own(folder))
    frame = pandas.read_csv(folder / "my.csv")
    frame["image"] = [["pics/red.png"], ["pics/blue.png"], ["pics/blue.png", "pics/green.png"], []]
    frame["label"] = [True, False, False, True]
    if name.endswith(("json", "jsonl")):
        frame.to_json(folder / name, orient="records", lines=name.endswith("l"))
    else:
        getattr(frame, f"to_{Path(name).suffix[1:]}")(folder / name)
    assert docs(own(folder, None, name)) == clean


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"label": "maybe"}, "row 3: the label 'maybe' is no known spelling"),
        ({"label": "1"}, "(?s)the label '1'.*A YAML can map"),
        ({"label": ""}, "row 3: the label ''"),
        ({"claim": " "}, "row 3: the claim is empty"),
        ({"id": "1.0"}, "duplicate id 1"),
        ({"id": ""}, "row 3: the id is empty"),
        ({"id": "5.8E+08"}, "a spreadsheet has rounded the id"),
        ({"image": "none.png"}, "1 of 4 claims lack an image .none.png.*relative to"),
        ({"image": "my.csv"}, "my.csv: not an image"),
        ({"image": "https://example.invalid/a.png"}, "is an address"),
        ({"table": "pics/red.png"}, "table: it must be the text itself"),
    ],
)
def test_a_faulty_row_is_named(folder, cells, message):
    with pytest.raises(ClaimTasksError, match=message):
        own(folder, [ROWS[0], ROWS[1] | cells, *ROWS[2:]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"statement,label\nx,true\n", "lacks claim.*A YAML can map"),
        ("a.csv", b"claim,label\n", "has no rows"),
        ("a.csv", b"claim,label,figure\nx,true,pics/red.png\n", "figure holds images"),
        ("a.csv", b"claim,label,fig\nx,true,a.png?raw=1\ny,no,n/a\n", "fig holds images"),
        ("a.csv", b"claim,label,image,b\nx,no,pics/red.png,pics/blue.png\n", "b holds images"),
        ("a.csv", b"claim,label,table\nx,true,tables/t1.csv\n", "no file tables/t1.csv"),
        ("a.csv", b"claim,label,pair\na,true,1\nb,no,1\nc,no,1\n", "pair 1 has 3 rows"),
        ("a.jsonl", b'{"claim": "x", "label": true}\n{"claim', "line 2: not valid JSON"),
        ("a.jsonl", b'{"claim": "x", "label": true}\n7', "line 2: not an object"),
        ("a.parquet", b"PAR1 and no more", "damaged or cut off"),
        ("a.xlsx", b"PK\x03\x04", "not an .xlsx workbook"),
    ],
)
def test_a_faulty_file_is_refused(folder, name, content, message):
    (folder / name).write_bytes(content)
    with pytest.raises(ClaimTasksError, match=message):
        own(folder, None, name)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["no", "Yes"], "{no: support, yes: refute}"),
        (["+", "-"], "{'+': support, '-': refute}"),
        (["A+", "A-"], "{A+: support, A-: refute}"),
    ],
)
def test_a_yamls_labels_are_kept_apart(folder, cells, labels):
    write_csv(folder / "a.csv", [{"claim": cell, "label": cell} for cell in cells])
    claims = mapped(folder, {}, f"dataset_kwargs: {{file: a.csv, labels: {labels}}}").claims
    found = {claim.text: claim.label for claim in claims}
    assert found == dict(zip(cells, ["support", "refute"], strict=True))


def test_a_mistyped_pair_is_counted_and_a_thousand_is_not_one(folder):
    rows = [{"claim": name, "label": "true", "pair": name} for name in ("1", "1,000")]
    assert "2 half pairs not in pair_acc" in own(folder, rows).split.notes


def test_a_yaml_maps_columns_and_labels(folder):
    rows = [{"Text": "a", "y": "0", "L": "pics/red.png", "R": "pics/blue.png", "context": "leak"}]
    write_csv(folder / "other.csv", rows)
    columns = {"claim": "Text", "label": "y", "image": ["R", "L"], "context": None}
    kwargs = {"file": "other.csv", "columns": columns, "labels": {0: "Supported"}}
    found = mapped(folder, kwargs, "dataset_name: 3class")
    (claim,) = found.claims
    assert (claim.text, claim.label, claim.context) == ("a", "support", "")
    assert [path.stem for path in claim.images] == ["blue", "red"]
    assert len(found.spec.setting.labels) == 3


@pytest.mark.parametrize(
    ("kwargs", "more", "message"),
    [
        ({"files": "a"}, "", "dataset_kwargs.files"),
        ({"file": "a", "dataset": "b"}, "", "not both"),
        ({"file": "a", "split": "b"}, "", "split takes effect only beside dataset"),
        ({"columns": {"picture": "a"}}, "", "picture is none of"),
        ({"labels": {"A b": "support", "a_b": "refute"}}, "", "two meanings"),
        ({"labels": {"a": "suport"}}, "", "misspelling of support"),
        ({"labels": {"a": "None"}}, "", "write null without quotes"),
        ({"columns": {"table": ["a", "b"]}}, "", r"Write table: .{{ a }}.n{{ b }}"),
        ({"columns": {"table": "{{ a"}}, "", "table is not a valid template"),
        ({"file": "my.csv", "sheet_name": "a"}, "", "(?s)cannot take effect.*sheet_name"),
        ({"file": "my.csv", "sep": "::"}, "", "dataset_kwargs.sep"),
        ({"file": "my.csv", "columns": {"caption": "title"}}, "", "lacks title"),
        ({}, "test_split: Test", "test_split Test is none of test"),
        ({}, "dataset_name: main", "dataset_name main is none of"),
        ({}, "dataset_path: my/data", "dataset_path my/data is none of"),
        ({}, "metric_list: [{metric: acc, aggregation: median}]", "cannot take effect"),
        ({"file": "my.csv"}, "metric_list: [{metric: bleu}]", "Unknown metric bleu"),
        ({"file": "my.csv"}, "metric_list: [{metric: f1_nei}]", "Unknown metric f1_nei"),
        ({"file": "a"}, "dataset_path: scitab\ndataset_name: 2class", "cannot take effect"),
    ],
)
def test_a_yaml_key_that_cannot_take_effect_is_refused(folder, kwargs, more, message):
    write_csv(folder / "my.csv", ROWS)
    with pytest.raises(ClaimTasksError, match=message):
        mapped(folder, kwargs, more)


def test_a_broken_yaml_is_named_and_stops_no_other(folder, caplog):
    write_csv(folder / "my.csv", ROWS)
    (folder / "broken.yaml").write_text("a: [")
    assert len(mapped(folder, {"file": "my.csv"}).claims) == 4
    assert "broken.yaml is not valid YAML" in caplog.text


@pytest.mark.slow
def test_a_few_claims_can_be_audited(folder):
    own(folder)
    (found,) = audits(Options(claims=folder / "my.csv"), ["own_claims"]).values()
    assert found.data.startswith("2 folds") and found.tested_on == 4


@pytest.mark.slow
def test_local_backends_take_claims_with_any_number_of_images(folder, tiny_vlm):
    own(folder)
    replies = []
    for model in ("hf-multimodal", "hf-multimodal-cached"):
        results = lm_eval.simple_evaluate(
            model,
            f"pretrained={tiny_vlm}",
            ["own_claims"],
            device="cpu",
            batch_size=4,
            apply_chat_template=True,
            gen_kwargs="max_gen_toks=4",
            metadata={"claimtasks_claims": str(folder / "my.csv")},
        )
        replies.append({s["doc"]["id"]: s["resps"] for s in results["samples"]["own_claims"]})
    assert replies[0] == replies[1] and len(replies[0]) == 4


@pytest.mark.slow
@pytest.mark.parametrize("form", ["saved", "loadable", "parquet"])
def test_a_data_set_with_embedded_images_and_class_labels(folder, form, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", folder / "hf")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    pictures = [{"bytes": (folder / f"pics/{c}.png").read_bytes(), "path": None} for c in COLOURS]
    features = {
        "text": datasets.Value("string"),
        "label": datasets.ClassLabel(names=["SUPPORTS", "REFUTES"]),
        "chart": datasets.Image(),
    }
    content = {"text": list(COLOURS), "label": [1, 0, 1], "chart": pictures}
    data = datasets.Dataset.from_dict(content, datasets.Features(features))
    if form == "saved":
        datasets.DatasetDict(train=data.select([0]), test=data).save_to_disk(folder / "set")
    else:
        data.to_parquet(folder / "set/test.parquet")
    where = (
        {"dataset": "set", "split": "test"} if form != "parquet" else {"file": "set/test.parquet"}
    )
    found = docs(mapped(folder, where | {"columns": {"claim": "text", "image": "chart"}}))
    assert {d["claim"]: (d["label"], d["images"]) for d in found.values()} == {
        colour: (label, [digest(picture["bytes"])])
        for colour, label, picture in zip(
            COLOURS, ["refute", "support", "refute"], pictures, strict=True
        )
    }
    with pytest.raises(ClaimTasksError, match="chart holds images"):
        mapped(folder, where | {"columns": {"claim": "text"}})


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run of `own_claims` and of a YAML's task, by a model that always says support."""
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    folder = with_pictures(tmp_path_factory.mktemp("own"))
    more = [
        ROWS[3] | {"id": f"x{n}", "table": f"a | {n}", "claim": word, "label": word}
        for n, word in enumerate(["yes", "no"] * 4)
    ]
    write_csv(folder / "my.csv", ROWS + more)
    (folder / "mine.yaml").write_text(HEAD + "dataset_kwargs: {file: my.csv}")
    options = {"claimtasks_claims": str(folder / "my.csv"), "claimtasks_data": str(folder)}
    manager = TaskManager(include_path=str(folder), include_defaults=False, metadata=options)
    tracker = EvaluationTracker(str(folder / "run"))
    with ChatServer() as server:
        server.answer = lambda _: "Supported."
        results = evaluate(
            server,
            folder,
            "own_claims,mine",
            {"claims": options["claimtasks_claims"]},
            task_manager=manager,
            evaluation_tracker=tracker,
        )
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    for task in samples:
        tracker.save_results_samples(task, samples[task])
    return folder, results, server.seen


@pytest.mark.slow
def test_each_claim_arrives_with_its_own_images_and_is_scored(finished):
    folder, results, seen = finished
    red, blue, green = (digest((folder / f"pics/{c}.png").read_bytes()) for c in COLOURS)
    sent = {(each.claim, *each.images) for each in seen}
    assert {("It is red.", red), ("It is red.", blue), ("Both are blue, é.", blue, green)} < sent
    assert any("{{label}}" in claim and not images for claim, *images in sent)
    for task in ("own_claims", "mine"):
        row = results["results"][task]
        assert (row["acc,none"], row["pair_acc,none"]) == (0.5, 0) and row["acc_stderr,none"] > 0
        assert row["macro_f1,none"] == pytest.approx(1 / 3)
        assert row["alias"] == f"{task} (custom data; 12 claims)"


@pytest.mark.slow
def test_every_command_takes_the_task(finished):
    folder = finished[0]

    def said(*arguments):
        done = CliRunner().invoke(cli.app, [*map(str, arguments)], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    theirs = "--include_path", folder
    assert "ready       mine: 12 claims; 3 images" in said("check", "mine", *theirs)
    (samples,) = folder.rglob("samples_mine_*")
    scored = json.loads(said("score", "mine", samples, "--json", *theirs))
    assert scored["macro_f1"] == pytest.approx(1 / 3)
    assert json.loads(said("audit", "mine", "--json", *theirs))["mine"]["blind_acc"] >= 8 / 12
    (folder / "mine.yaml").unlink()
    (folder / "my.csv").unlink()
    both = "--task", "mine", "--task", "own_claims"
    assert "pair_acc" in said("compare", folder / "run", folder / "run", *both)
    assert "unknown" in said("leaderboard", folder / "run", "--by", "topic")
    assert "not shown" not in said("report", folder / "run", "-o", folder / "page.html")
    assert "Paper:" not in (folder / "page.html").read_text()
