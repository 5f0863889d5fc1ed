"""Own claims in the shapes of published data sets: all the evidence is sent, and no label."""

import gzip
import json
import re
import shutil
from pathlib import Path

import openpyxl
import pytest
import yaml
from chat_server import ChatServer
from support import evaluate, write_csv
from typer.testing import CliRunner

from lm_eval_claimtasks.benchmarks.own_claims.prompts import verdict
from lm_eval_claimtasks.cli import main as cli
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.tasks.catalog import find_task
from lm_eval_claimtasks.tasks.loading import load
from lm_eval_claimtasks.tasks.spec import TaskSpec

HEAD = "task: mine\nclass: !function lm_eval_claimtasks.harness.own_claims.OwnClaims\n"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/own_claims", tmp_path / "claims")


def write_yaml(folder, **dataset_kwargs):
    text = yaml.safe_dump({"dataset_kwargs": dataset_kwargs}, sort_keys=False)
    (folder / "mine.yaml").write_text(HEAD + text)


@pytest.fixture
def read(folder):
    """Loads a fixture, or the content given, through a YAML with these `dataset_kwargs`."""

    def reading(file=None, content=None, control=None, **dataset_kwargs):
        if isinstance(content, list):
            content = "\n".join(map(json.dumps, content))
        if content:
            (folder / file).write_text(content)
        write_yaml(folder, file=file, **dataset_kwargs)
        return load(find_task("mine", folder), Options(evidence=control))

    return reading


def each(found, field):
    """The field of every claim, in the order of the file."""
    return [getattr(claim, field) for claim in found.split.claims]


def prompt(found):
    return verdict(found.doc(found.split.claims[0]))


def test_a_column_called_evidence_is_sent(read):
    found = read("evidence_column.csv")
    assert "Ice covered the lake on 3 March." in prompt(found)
    assert found.split.remarks[:2] == (
        "Columns sent to the model: claim, evidence.",
        "Columns not sent: label.",
    )


def test_evidence_is_sent_beside_context_and_though_it_is_the_cluster(read):
    content = "claim,label,context,evidence\na,true,One thing.,Another thing.\nb,no,,\n"
    found = read("a.csv", content, columns={"cluster": "context"})
    assert each(found, "context") == ["One thing.\n\nAnother thing.", ""]
    assert "Claims without evidence: 1 of 2." in found.split.remarks


def test_a_file_without_evidence_is_refused_if_another_column_may_have_it(read):
    content = "claim,label,context,abstract,year\na,true,NA,It rained.,2020\n"
    with pytest.raises(ClaimTasksError, match=r"abstract, year\..*claimtasks_evidence: none"):
        read("a.csv", content)
    assert "Columns not sent: label, context, abstract, year." in (
        read("a.csv", control="none").split.remarks
    )
    assert "no evidence" in read("b.csv", "id,claim,label\n1,a,true\n").split.notes


def test_claims_alone_keep_their_ids_and_need_no_readable_evidence(read):
    plain, alone = read("evidence_column.csv"), read("evidence_column.csv", control="none")
    assert each(plain, "id") == each(alone, "id")
    nested = [{"claim": "a", "label": "true", "evidence": [[[1, "Page", 0]]]}]
    assert each(read("a.jsonl", nested, control="none"), "context") == [""]


def test_a_yaml_can_ask_for_the_claims_alone(folder):
    more = "dataset_kwargs: {file: table_by_id.tsv}\nmetadata: {claimtasks_evidence: none}"
    (folder / "mine.yaml").write_text(HEAD + more)
    done = CliRunner().invoke(cli.app, ["check", "mine", "--include_path", str(folder)])
    assert done.exit_code == 0 and "Columns not sent: label, table_id." in done.stdout


@pytest.mark.parametrize("form", ["jsonl", "json in csv", "repr in csv"])
def test_a_template_picks_the_text_of_nested_passages(read, folder, form):
    file = "nested_labels.jsonl"
    if form != "jsonl":
        write = json.dumps if form == "json in csv" else repr
        rows = map(json.loads, (folder / file).read_text().splitlines())
        file = "a.csv"
        write_csv(folder / file, [row | {"passages": write(row["passages"])} for row in rows])
    columns = {"label": "verdict", "context": "{{ passages | map(attribute='text') }}"}
    found = read(file, columns=columns)
    assert each(found, "context")[0] == "Ice covered the lake on 3 March."
    assert "SUPPORTS" not in json.dumps(found.doc(found.split.claims[0]))
    with pytest.raises(ClaimTasksError, match=r"from passages.*nested object"):
        read(file, columns=columns | {"context": "passages"})


@pytest.mark.parametrize("field", ["claim", "caption", "table", "context"])
@pytest.mark.parametrize(
    "value",
    [
        "passages",
        "{{ passages }}",
        "{{ passages[0] }}",
        "{{ passages | string }}",
        "{{ passages | join(' ') }}",
        "{{ 'See ' ~ passages }}",
        "{{ '%s' % passages }}",
        "{{ '{}'.format(passages[0]) }}",
        "{{ passages[0].items() | string }}",
        "{{ passages | tojson }}",
        "{% for p in passages %}{{ p | trim }}{% endfor %}",
    ],
)
def test_a_nested_object_never_becomes_text(read, field, value):
    with pytest.raises(ClaimTasksError, match=r"nested object|No filter named 'tojson'"):
        read("nested_labels.jsonl", columns={"label": "verdict", field: value})


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ pasages }}", "lacks pasages. It has claim, verdict, passages"),
        ("{{ passages[0].txt }}", "line 1.*no attribute 'txt'"),
        ("{{ passages | map(attribute='txt') }}", "no attribute 'txt'"),
        ("{{ passages | map(attribute='txt') | join }}", "no attribute 'txt'"),
        ("{{ passages[3].text }}", "no element 3"),
        ("{{ claim.title }}", "prints a method"),
    ],
)
def test_an_undefined_name_is_refused(read, template, message):
    with pytest.raises(ClaimTasksError, match=message):
        read("nested_labels.jsonl", columns={"label": "verdict", "context": template})


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([["It rained.", "SUPPORTS"]], "nested object"),
        ("[['It rained.', 'SUPPORTS']]", "nested object"),
        ("[('It rained.', 'SUPPORTS')]", "nested object"),
        ("{12: [{'label': 'SUPPORT'}]}", "nested object"),
        ("[array(['It rained.', 'SUPPORTS'], dtype=object)]", "NumPy arrays"),
        (["It rained.", "SUPPORTS"], "label as a line"),
        ("https://example.invalid/Rain", "only URLs or numbers"),
        ([0, 3], "only URLs or numbers"),
        ("[0, 3]", "only URLs or numbers"),
        ("['a.png', 'b.png']", "the text itself"),
        ("a.png; b.png", "the text itself"),
        ("[]", "no row has evidence"),
    ],
)
def test_evidence_that_has_a_label_or_no_text_is_refused(read, cell, message):
    with pytest.raises(ClaimTasksError, match=message):
        read("a.jsonl", [{"claim": "a", "label": "true", "evidence": cell, "abstract": "So."}])


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("['It rained.', \"It's dry.\"]", "It rained.\nIt's dry."),
        ("['It rained.'\n \"It's dry.\"]", "It rained.\nIt's dry."),
        ("[(a) It rained.] See https://example.invalid", None),
        ('["Rain" is a song.]', None),
        (["\t2019\t2020", "Oslo\t763\t800"], "\t2019\t2020\nOslo\t763\t800"),
    ],
)
def test_a_list_of_texts_gives_a_line_each_and_other_text_is_kept(read, cell, text):
    found = read("a.jsonl", [{"claim": "a", "label": "true", "evidence": cell}])
    assert each(found, "context") == [text or cell]


@pytest.mark.parametrize("name", ["", "Unnamed: 2"])
def test_a_column_without_a_name_is_not_dropped_in_silence(read, name):
    with pytest.raises(ClaimTasksError, match="would not be sent: unnamed_2"):
        read("a.csv", f"claim,label,{name}\na,true,It rained.\n")
    assert "no evidence" in read("b.csv", ",claim,label,\n0,a,true,\n").split.notes


@pytest.mark.slow
def test_an_embedded_image_is_not_sent_as_its_path(read, folder):
    import pandas

    row = {"claim": "a", "label": "true", "evidence": {"bytes": b"pixels", "path": "a.png"}}
    pandas.DataFrame([row]).to_parquet(folder / "a.parquet")
    with pytest.raises(ClaimTasksError, match="not a file or a picture"):
        read("a.parquet")


def test_json_that_wraps_its_rows_in_an_object_is_not_called_invalid(read):
    with pytest.raises(ClaimTasksError, match="neither a JSON list nor JSON Lines"):
        read("a.json", json.dumps({"data": [{"claim": "a", "label": "true"}]}, indent=1))


def test_data_is_text_and_never_a_template(read):
    rows = [{"Claim Text": "a", "label": "true", "Note": "{{ label }} {% x", "n": "1.10"}]
    columns = {"claim": "{{ claim_text }}", "context": "{{ Note }}", "caption": "{{ n }}"}
    found = read("a.jsonl", rows, columns=columns)
    assert (each(found, "context"), each(found, "caption")) == (["{{ label }} {% x"], ["1.10"])


@pytest.mark.parametrize(
    "columns",
    [
        {"context": "label"},
        {"claim": "{{ claim }} ({{ Label | lower }})"},
        {"context": "{% if label == 'true' %}Yes, it is.{% endif %}"},
        {"context": "copy"},
        {"label": "{{ about.gold }}", "context": "{% set a = about %}{{ a['gold'] }}"},
        {"label": "{{ about.gold }}", "table": "{{ about.items() }}"},
    ],
)
def test_the_label_cannot_be_mapped_into_the_prompt(read, columns):
    about = {"gold": "true", "text": "It is so."}
    rows = [{"claim": "a", "label": "true", "copy": "Supported", "about": about}]
    with pytest.raises(ClaimTasksError, match=r"label.*in the prompt"):
        read("a.jsonl", rows, columns=columns)
    siblings = {"label": "{{ about.gold }}", "context": "{{ about.text }}"}
    assert each(read("a.jsonl", columns=siblings), "context") == ["It is so."]


@pytest.mark.parametrize(
    "template",
    [
        "{{ [table.head] + table.rows }}",
        "{{ table.head }}\n{{ table.rows }}",
        "{{ table.head | map('lower') ~ '\n' ~ table.rows | join('\n') }}",
        "{% for row in [table.head] + table.rows %}{{ row | join(' | ') }}\n{% endfor %}",
    ],
)
def test_a_nested_table_needs_a_template(read, template):
    with pytest.raises(ClaimTasksError, match="table: holds a nested object"):
        read("nested_table.jsonl")
    found = read("nested_table.jsonl", columns={"table": template})
    assert each(found, "table") == ["plot | yield\nA | 4\nB | 7"]


def test_a_header_stands_above_its_cells(read):
    found = read("split_header.jsonl", columns={"table": "{{ [headings] + cells }}"})
    assert each(found, "table")[0] == "plot | yield | rain\nA | 4 | 90\nB | 7 | 60"


@pytest.mark.parametrize(
    ("table", "is_reported"),
    [
        ([["plot", "yield", "rain"], [4, 90], [7, 60]], True),
        ("2019\t2020\nOslo\t763\t800", True),
        ([["", "a", ""], ["x | y", 1, ""]], False),
        ("| a | b |\n|---|---|\n| 1 | 2 |", False),
    ],
)
def test_a_header_that_does_not_fit_its_rows_is_reported(read, table, is_reported):
    found = read("a.jsonl", [{"id": "c1", "claim": "a", "label": "true", "table": table}])
    assert any("1 (c1). Values may be" in remark for remark in found.split.remarks) == is_reported


def test_no_cell_moves_under_another_heading(read):
    assert each(read("empty_corner.csv"), "table")[0] == "\t2019\t2020\nOslo\t763\t800"
    table = {"values": [[None, "a", "b"], ["two\nlines", "x | y", 0]]}
    rows = [{"claim": "a", "label": "true", "t": table}]
    found = read("a.jsonl", rows, columns={"table": "{{ t.values }}"})
    assert each(found, "table") == [" | a | b\ntwo lines | x \\| y | 0"]


@pytest.mark.parametrize(
    ("cell", "template", "table"),
    [
        ("['a' 'b']", "{{ [t] + [[1, 2]] }}", "a | b\n1 | 2"),
        ("[['', 'a'], ['x', 1]]", "t", " | a\nx | 1"),
        (["\ta", "x\t1"], "{{ t }}", "\ta\nx\t1"),
    ],
)
def test_a_table_in_a_list_keeps_its_rows_and_cells(read, cell, template, table):
    rows = [{"claim": "a", "label": "true", "t": cell}]
    assert each(read("a.jsonl", rows, columns={"table": template}), "table") == [table]


@pytest.mark.parametrize(
    ("name", "content", "table"),
    [
        ("t.json", '{"opened": "1901", "by": ["A", "B"]}', "opened | 1901\nby | A; B"),
        ("t.json", '[{"a": 1}, {"a": 2, "b": 3}]', "a | b\n1 | \n2 | 3"),
        ("t.json", '[["", "a"], ["x", 1]]', " | a\nx | 1"),
        ("my t.tsv", "\ta\r\nx\t1\r\n", "\ta\nx\t1"),
    ],
)
def test_a_table_is_read_from_the_file_that_a_cell_names(read, folder, name, content, table):
    (folder / name).write_text(content)
    assert each(read("a.csv", f"claim,label,table\na,true,{name}\n"), "table") == [table]


def test_a_table_id_is_refused_until_a_template_names_its_file(read, folder):
    with pytest.raises(ClaimTasksError, match="'K7' is an id, not a table"):
        read("table_by_id.tsv", columns={"table": "table_id"})
    with pytest.raises(ClaimTasksError, match="'K7' is an id, not a table"):
        read("a.jsonl", [{"claim": "a", "label": "true", "table": ["K7", "K8"]}])
    columns = {"table": "tables/{{ table_id }}.json"}
    assert each(read("table_by_id.tsv", columns=columns), "table") == ["opened | 1901"] * 2
    (folder / "tables/K7.json").write_text('{"rows": [{"text": "a", "label": "true"}]}')
    with pytest.raises(ClaimTasksError, match="not a plain table"):
        read("table_by_id.tsv", columns=columns)


def test_only_a_yaml_can_lead_to_tables_outside_the_folder(read, folder):
    (folder.parent / "t.txt").write_text("a | b")
    with pytest.raises(ClaimTasksError, match="is outside"):
        read("a.csv", "id,claim,label,table\nt,a,true,../t.txt\n")
    found = read("a.csv", columns={"table": "../{{ id }}.txt"})
    assert (each(found, "table"), each(found, "id")) == (["a | b"], ["t"])


def test_a_fourth_label_is_refused_kept_or_left_out(read):
    with pytest.raises(ClaimTasksError, match=r"(?s)line 3: the label 'contested'.*or null"):
        read("fourth_label.jsonl")
    kept = read("fourth_label.jsonl", labels={"contested": "Disputed"})
    assert each(kept, "label") == ["support", "refute", "Disputed"]
    assert "- Disputed\n" in prompt(kept) and "support, refute or Disputed," in prompt(kept)
    left = read("fourth_label.jsonl", labels={"contested": None})
    assert left.spec.setting.labels == ("support", "refute") and len(left.claims) == 2
    assert "1 row left out by label" in left.split.notes
    assert any("'contested' (1)" in remark for remark in left.split.remarks)


def test_labels_need_not_be_verdicts_and_are_read_from_a_recorded_spec(read):
    content = "claim,label\na,0\nb,1\nc,2\n"
    found = read("a.csv", content, labels={0: "easy", 1: "very hard", 2: None})
    spec = TaskSpec.from_recorded("mine", json.loads(json.dumps(found.spec.recorded())))
    assert spec.setting.labels == ("easy", "very hard") and spec.setting.supporting_label is None
    written = ["0", "1.0", "Very_Hard", "2", "true"]
    assert [*map(spec.read_label, written)] == ["easy", "very hard", "very hard", None, None]


def test_a_run_that_recorded_no_labels_has_those_of_its_yaml():
    recorded = {"benchmark": "own_claims", "setting": "2class", "split": "test", "metrics": ["acc"]}
    spec = TaskSpec.from_recorded("mine", recorded, {"labels": {"0": "refute", "true": "refute"}})
    assert [*map(spec.read_label, ["0", "true", "supported"])] == ["refute", "refute", "support"]
    with pytest.raises(ClaimTasksError, match="Only the task's YAML"):
        spec.fitted(Options(claims=Path("a.csv")))


@pytest.mark.slow
@pytest.mark.parametrize("labels", [{0: "refute", 1: "support"}, {"neg": "no", "pos": "yes"}])
def test_a_class_is_mapped_by_its_number_or_its_name(read, folder, labels):
    import datasets

    data = datasets.Dataset.from_dict({"claim": ["a", "b", "c"], "label": [1, 0, -1]})
    data = data.cast_column("label", datasets.ClassLabel(names=["neg", "pos"]))
    data.to_parquet(folder / "a.parquet")
    found = read("a.parquet", labels=labels | {-1: None})
    assert each(found, "label") == ["support", "refute"]
    assert [*map(found.spec.read_label, ["0", "neg", "1"])] == ["refute", "refute", "support"]


def test_a_pair_has_two_labels_and_na_is_empty(read, folder):
    with pytest.raises(ClaimTasksError, match=r"\(1\):\n  pair 1 has the same label twice"):
        read("unsound_pairs.csv")
    content = "claim,label,context,image,pair,topic\nNA,true,NA,NA,NA,NA\nb,no,So.,NA,NA,x\n"
    first = read("a.csv", content).split.claims[0]
    assert (first.text, first.context, first.images, first.pair) == ("NA", "", (), None)
    assert first.facets == {"topic": ["unknown"]}


def test_full_width_digits_name_the_same_pair_and_cluster(read):
    wide = "\N{FULLWIDTH DIGIT ONE}"
    found = read("a.csv", f"claim,label,pair,cluster\na,true,1,k1\nb,no,{wide},k{wide}\n")
    assert (each(found, "pair"), each(found, "cluster")) == (["1", "1"], ["k1", "k1"])


def test_commas_in_a_file_without_a_header_are_not_taken_for_its_separator(read):
    content = "1\ttrue\tRain, snow, and hail.\n2\tfalse\tSun.\n"
    assert each(read("a.tsv", content, column_names=["id", "label", "claim"]), "id") == ["1", "2"]


@pytest.mark.parametrize("quoting", [3, "none", "QUOTE_NONE"])
def test_a_quote_can_be_an_ordinary_character(read, quoting):
    with pytest.raises(ClaimTasksError, match=r"row 2.*stray quote.*quoting: 3"):
        read("leading_quote.tsv")
    found = read("leading_quote.tsv", quoting=quoting)
    assert each(found, "text") == ['"Rain is rare" in the valley.', "The valley has a lake."]


@pytest.mark.parametrize(
    "options",
    [
        {"column_names": ["id", "label", "claim"]},
        {"names": ["id", "label", "claim"], "header": None, "delimiter": r"\t"},
    ],
)
def test_a_yaml_names_the_columns_of_a_file_without_a_header(read, options):
    assert each(read("no_header.tsv", **options), "id") == ["n1", "n2"]
    with pytest.raises(ClaimTasksError, match="no row has 2 cells"):
        read("no_header.tsv", column_names=["label", "claim"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", 'claim\tlabel\n"Rain is rare.\tfalse\nIt is 5"\ttrue\n'),
        ("a.tsv", 'id\tlabel\tclaim\n1\tfalse\t"Rain\n2\ttrue\tSo\n3\ttrue\tIt is 5"\n'),
        ("a.csv", 'claim,label,context\nx,true,"Rain, he said\ny,false,It is 5"\n'),
    ],
)
def test_stray_quotes_do_not_merge_rows(read, name, content):
    with pytest.raises(ClaimTasksError, match=r"row 2: a stray quote seems to have merged"):
        read(name, content)
    assert len(read(name, quoting=0).claims) == 1


def test_a_quoted_table_is_no_stray_quote(read):
    found = read("a.csv", 'claim,table,label\nx,"city,mm\nOslo,763",true\n')
    assert each(found, "table") == ["city,mm\nOslo,763"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "where",
    [
        {"file": "set/a.csv"},
        {"dataset": "set"},
        {"dataset": "csv", "data_files": "set/*"},
        {"dataset": "set", "split": "train[:2]"},
        {"dataset": "csv", "data_files": "a.csv.gz"},
    ],
)
def test_ids_keep_their_leading_zeros(read, folder, where, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", folder / "hf")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    content = ",id,claim,label\n0,007,NA,true\n1,7,b,false\n"
    (folder / "set").mkdir()
    (folder / "set/a.csv").write_text(content)
    (folder / "a.csv.gz").write_bytes(gzip.compress(content.encode()))
    found = read(**where)
    assert (each(found, "id"), each(found, "text")) == (["007", "7"], ["NA", "b"])


@pytest.fixture
def workbook():
    book = openpyxl.Workbook()
    book.active.append(["Notes on the claims"])
    sheet = book.create_sheet("claims")
    for row in [["A title"], ["ID", "Claim", "Label", "Evidence"], [7, "a", True, 0.25]]:
        sheet.append(row)
    sheet.append(["010", "b", False])
    sheet["A3"].number_format, sheet["D3"].number_format = "000", "0%"
    sheet.merge_cells("D3:D4")
    return book


def test_a_workbook_is_read_as_it_is_shown(read, folder, workbook):
    workbook.save(folder / "a.xlsx")
    claims = [(c.id, c.text, c.label, c.context) for c in read("a.xlsx").split.claims]
    assert claims == [("007", "a", "support", "25%"), ("010", "b", "refute", "25%")]


def test_an_ambiguous_or_uncomputed_workbook_is_refused(read, folder, workbook):
    workbook.copy_worksheet(workbook["claims"])["B3"] = "=A1"
    workbook.save(folder / "a.xlsx")
    with pytest.raises(ClaimTasksError, match="several sheets of claims"):
        read("a.xlsx")
    with pytest.raises(ClaimTasksError, match="B3: no saved result"):
        read("a.xlsx", sheet_name="claims Copy")
    assert len(read("a.xlsx", sheet_name="claims").claims) == 2


@pytest.mark.slow
def test_own_labels_are_scored_alike_by_a_run_and_by_every_command(folder):
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    labels = {0: "refute", 1: "support", 2: "half-true", 3: "mostly true"}
    rows = [{"id": n, "claim": f"c{n % 4}", "label": n % 4} for n in range(8)]
    write_csv(folder / "a.csv", rows)
    write_csv(folder / "right.csv", [{"id": r["id"], "prediction": r["label"]} for r in rows])
    write_yaml(folder, file="a.csv", labels=labels)
    with (folder / "mine.yaml").open("a") as file:
        file.write("metric_list: [{metric: acc}, {metric: macro_f1}, {metric: f1_half_true}]")
    options = {"claimtasks_data": str(folder)}
    manager = TaskManager(include_path=str(folder), include_defaults=False, metadata=options)
    tracker = EvaluationTracker(str(folder / "run"))
    replies = {"c0": "False.", "c1": "True.", "c2": "Half true.", "c3": "half-true"}
    with ChatServer() as server:
        server.answer = lambda seen: replies[seen.claim]
        results = evaluate(server, folder, "mine", task_manager=manager, evaluation_tracker=tracker)
    assert results["results"]["mine"]["macro_f1,none"] == pytest.approx((1 + 1 + 2 / 3 + 0) / 4)
    assert results["results"]["mine"]["f1_half_true,none"] == pytest.approx(2 / 3)
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    tracker.save_results_samples("mine", samples["mine"])

    def said(*arguments):
        done = CliRunner().invoke(cli.app, [*map(str, arguments)], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    run, right, theirs = folder / "run", folder / "right.csv", ("--include_path", folder)
    assert json.loads(said("score", "mine", right, "--json", *theirs))["acc"] == 1
    with_yaml = said("leaderboard", run, right, *theirs)
    (folder / "mine.yaml").unlink()
    (folder / "a.csv").unlink()
    assert said("leaderboard", run, right) == with_yaml
    assert re.search(r"right +(1\.0|100\.0)", with_yaml)
    assert re.search(r"acc +75\.0% +100\.0%", said("compare", run, right))
    said("report", run, right, "-o", folder / "page.html")
    assert "mostly true" in (folder / "page.html").read_text()
