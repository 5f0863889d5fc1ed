import csv
import io
import json
import re

import pytest
from in_process import (
    FORMAT_1,
    RESULTS,
    TASKS,
    as_json,
    claimtasks,
    copy_with,
    logged_run,
    refusal,
    results,
    results_file,
    samples,
    write_lines,
)
from PIL import Image
from sklearn.metrics import f1_score, precision_recall_fscore_support, roc_auc_score
from support import loaded, write_csv

from lm_eval_claimtasks.analysis.rendering.latex_text import as_latex

FORMATS = ("table", "markdown", "csv", "json", "latex")
HOSTILE_NAME = r"[=weak|<b>] 5% \input{x} & $a_1^2$ #~"


def shown(form, *arguments):
    return claimtasks("leaderboard", *arguments, "--format", form).out


def csv_rows(*arguments):
    return list(csv.DictReader(io.StringIO(shown("csv", *arguments))))


def latex_rows(*arguments):
    lines = shown("latex", *arguments).splitlines()
    return [re.split(r" & ", line.removesuffix(r" \\")) for line in lines if line.endswith(r"\\")]


def test_names_stay_text_in_each_format(tmp_path):
    run = copy_with(FORMAT_1, tmp_path / "run", model=HOSTILE_NAME), "--task", "climateviz_ct"
    assert HOSTILE_NAME in shown("table", *run)
    assert r"\[=weak\|\<b\>\] 5% \\input{x} \& \$a_1^2\$ #\~" in shown("markdown", *run)
    assert latex_rows(*run, "--wide")[-1][0] == (
        r"{[}=weak\textbar{}\textless{}b\textgreater{}{]} 5\% \textbackslash{}input\{x\} \& "
        r"\$a\_1\textasciicircum{}2\$ \#\textasciitilde{}"
    )
    formula = copy_with(FORMAT_1, tmp_path / "formula", model="=1+1")
    assert csv_rows(formula)[0]["run"] == csv_rows(formula, "--wide")[0]["run"] == "'=1+1"


@pytest.mark.parametrize("kind", ["json", "jsonl", "csv"])
def test_a_submission_is_ranked_among_the_published_runs(labels_only, submission, tmp_path, kind):
    rows, file = json.loads(submission.read_text()), tmp_path / f"mine.{kind}"
    if kind == "json":
        file.symlink_to(submission)
    else:
        (write_csv if kind == "csv" else write_lines)(file, rows)
    (board,) = as_json("leaderboard", file)
    best, ours, *others = board["runs"]
    assert (board["task"], board["claims"], len(others)) == ("sciclaimeval_test", 906, 4)
    assert (ours["rank"], ours["name"], round(ours["value"], 6)) == (2, "mine", 0.583333)
    assert ours["submission"] and not ours["official"] and ours["notes"] == ["submission"]
    assert ours["not_apart_from"] == [best["name"]] and "o4-mini" in best["name"]
    assert all(ours["p"][run["name"]] < 0.01 for run in others)
    assert as_json("compare", file, submission)[board["task"]]["pair_acc"]["difference"] == 0


def test_predictions_are_scored_on_all_labels_whatever_input_is_at_hand(real, submission, tmp_path):
    write_csv(file := tmp_path / "mine.csv", json.loads(submission.read_text()))
    assert as_json("leaderboard", file, "--data", real / "sample")[0]["claims"] == 906


def test_a_file_that_fits_no_task_is_refused(labels_only, tmp_path):
    (file := tmp_path / "s.json").write_text('[{"sample": "a", "answer": "Supported"}]')
    assert "--task" in refusal("leaderboard", file)
    assert "claim_id and pred_label" in refusal("leaderboard", file, "--task", "sciclaimeval_test")


def test_latex_has_percentages_and_the_best_in_bold(labels_only, submission):
    text, (_header, best, ours, *_) = shown("latex", submission), latex_rows(submission)
    assert re.findall(r"\\(\w+)rule", text) == ["top", "mid", "bottom"]
    assert (best[2], ours[2], text.count(r"\textbf")) == (r"\textbf{61.1}", "58.3", 1)
    standing = as_json("leaderboard", submission)[0]["runs"][1]
    assert ours[3:] == [f"{100 * standing['low']:.1f}--{100 * standing['high']:.1f}", "submission"]


@pytest.mark.parametrize(
    ("facet", "field"),
    [
        ("domain", "domain"),
        ("Evidence_type", "evi_type"),
        ("context", "use_context"),
        ("edit", "operation"),
    ],
)
def test_slices_equal_a_direct_count(labels_only, submission, facet, field):
    said = {row["claim_id"]: row["pred_label"] for row in json.loads(submission.read_text())}
    arguments = submission, "--published", "none", "--by", facet, "--metric", "macro_f1,pair_acc"
    scores = as_json("leaderboard", *arguments)[0]["runs"][0]["scores"][2:]
    expected = {row[field] for row in labels_only["samples"]}
    assert {s["slice"] for s in scores} == expected | ({field} if facet == "context" else set())
    for f1, pairs in zip(scores[::2], scores[1::2], strict=True):
        values = {"use_context": ("yes", "other sources")}.get(f1["slice"], [f1["slice"]])
        rows = [row for row in labels_only["samples"] if row[field] in values]
        both = [row["label"] for row in rows], [said[row["id"]] for row in rows]
        direct = f1_score(*both, labels=["Supported", "Refuted"], average="macro", zero_division=0)
        assert (f1["claims"], f1["value"]) == (len(rows), pytest.approx(direct))
        assert f1["low"] <= f1["value"] < f1["high"] or f1["value"] == 1
        halves = {}
        for row in rows:
            halves.setdefault(row.get("pair"), []).append(row["label"] == said[row["id"]])
        whole = [
            all(r) for pair, r in halves.items() if len(r) == 2 and pair not in (None, "no pair")
        ]
        assert pairs["pairs"] == len(whole)
        assert pairs["value"] == (sum(whole) / len(whole) if whole else None)


@pytest.mark.parametrize("layout", [(), ("--wide",)])
@pytest.mark.parametrize("form", FORMATS)
def test_slices_have_counts_and_intervals_in_every_format(labels_only, submission, form, layout):
    arguments = submission, "--published", "none", "--by", "evidence"
    table = as_json("leaderboard", *arguments)[0]["runs"][0]["scores"][1]
    text = shown(form, *arguments, *layout)
    write = {"latex": lambda n: f"{100 * n:.1f}", "csv": str, "json": str}.get(
        form, "{:.4f}".format
    )
    assert table["slice"] == "table" and str(table["claims"]) in text and "253" in text
    assert all(write(table[part]) in text for part in ("value", "low", "high"))


def test_published_runs_had_the_same_evidence_and_some_answers(labels_only, submission, tmp_path):
    png, long, as_table, empty, _ = labels_only["runs"]
    long.update(team="a", method_name="word " * 120)
    as_table.update(team="b", formats=["json"])
    empty.update(team="c", preds="-" * 906)
    (file := tmp_path / "labels" / RESULTS).unlink()
    file.write_text(json.dumps({"tasks": {"1": labels_only}}))

    def teams(*more):
        (board,) = as_json("leaderboard", submission, *more)
        assert all(len(run["name"]) <= 60 for run in board["runs"])
        return sorted(run["name"].split(":")[0] for run in board["runs"] if run["published"])

    assert teams() == [png["team"]] * 2 and teams("--published", "none") == []
    assert teams("--published", "all") == ["a", *teams()]
    assert teams("--published", "all", "--task", "sciclaimeval_test_table_json") == ["b"]


def test_an_unknown_facet_or_metric_is_refused_with_the_known_ones(labels_only, submission):
    assert "evidence, context, domain, edit" in refusal("leaderboard", submission, "--by", "colour")
    assert "only acc, macro_f1" in refusal("leaderboard", submission, "--metric", "accuracy")


@pytest.mark.slow
def test_wide_has_a_row_for_each_model_and_a_column_for_each_task(runs):
    rows = csv_rows(runs, "--wide")
    assert [row["run"] for row in rows] == ["strong", "weak"]
    for row in rows:
        for task in TASKS:
            live = results(runs / row["run"])["results"][task]
            assert float(row[task]) == live[f"{row[f'{task} metric']},none"]
            assert "not official" in row[f"{task} notes"]
    header, _counts, strong, weak = latex_rows(runs, "--wide")
    assert header == ["Run", *(task.replace("_", r"\_") for task in TASKS)]
    assert all(r"\textbf{100.0}" in cell for cell in strong[1:]) and "textbf" not in weak[1]


@pytest.mark.slow
def test_claims_count_under_each_of_their_chart_and_reasoning_types(runs, generated):
    both = "--by", "chart type", "--by", "reasoning_type", "--task", "climateviz_ctt_explain"
    rows = [row for row in csv_rows(runs / "weak", *both, "--metric", "bleu") if row["facet"]]
    logged = samples(runs / "weak", "climateviz_ctt_explain")
    assert {row["facet"] for row in rows} == {"chart type", "reasoning type"}
    for row in (row for row in rows if row["facet"] == "chart type"):
        mine = [s["bleu"] for s in logged if row["slice"] in s["doc"]["facets"]["chart type"]]
        assert int(row["claims"]) == len(mine)
        assert float(row["value"]) == pytest.approx(sum(mine) / len(mine))
    with (generated / "climateviz/annotated_reasoning.csv").open() as file:
        types = [
            t.strip() for row in csv.DictReader(file) for t in row["reasoning_types"].split(",")
        ]
    counts = {row["slice"]: int(row["claims"]) for row in rows if row["facet"] == "reasoning type"}
    assert counts == {name: types.count(name) for name in types}


@pytest.mark.slow
@pytest.mark.parametrize("layout", [(), ("--wide",), ("--by", "source")])
def test_choices_and_marks_are_shown_in_every_format(pilot, layout):
    for form in FORMATS:
        text = shown(form, pilot, *layout).replace("\\_", "_")
        assert all(s in text for s in ("temperature 0.7", "reasoning_effort high", "12 of 24"))


@pytest.mark.slow
def test_only_the_same_data_and_prompts_share_a_board(runs, server, generated, tmp_path):
    task = "climateviz_ct"
    logged_run(server, generated, task, tmp_path / "told", "--system_instruction", "Say support.")
    shots = "--num_fewshot", 3
    logged_run(server, generated, task, tmp_path / "shots", *shots, model="strong")
    boards = as_json("leaderboard", runs, tmp_path, "--task", task)
    names = [sorted(run["name"] for run in board["runs"]) for board in boards]
    assert names == [["strong", "strong, 3-shot", "weak"], ["mock"]]
    assert "system instruction" in boards[1]["runs"][0]["notes"]


@pytest.mark.slow
def test_fewer_cut_off_replies_rank_higher(runs, tmp_path):
    run, task = copy_with(runs / "strong", tmp_path / "run", model="long"), "climateviz_ct"
    lines = [line | {"finish_reason": "length"} for line in samples(run, task)]
    write_lines(next(run.rglob(f"samples_{task}_2*")), lines)
    rows = latex_rows(run, runs / "weak", "--task", task, "--metric", "cut_off_rate")
    assert [row[:3] for row in rows[1:]] == [["1", "weak", r"\textbf{0.0}"], ["2", "long", "100.0"]]


@pytest.mark.slow
def test_only_an_official_run_stands_among_the_published(labels_only, submission, server, tmp_path):
    """The real ids and labels with stand-ins for the gated input, which are not official."""
    said = {row["claim_id"]: row["pred_label"] for row in json.loads(submission.read_text())}
    (folder := tmp_path / "labels/sciclaimeval/data").mkdir()
    Image.new("RGB", (8, 8)).save(folder / "blank.png")
    (folder / "paper.json").write_text('{"full_text": []}')
    files = {"evi_path": "blank.png", "paper_path": "paper.json"}
    rows = [{"claim_id": n, "claim": n, "evi_type": "table", "use_context": "no"} for n in said]
    (folder / "test_task1_release.json").write_text(json.dumps([row | files for row in rows]))
    server.answer = lambda seen: f"<ans>{said[seen.claim]}</ans>"
    task, options = "sciclaimeval_test", {"include_unlabelled": True}
    run = logged_run(server, tmp_path / "labels", task, tmp_path / "run", options=options)
    assert "917 rows" in claimtasks("submit", run, "--task", task, "-o", tmp_path / "s").out
    boards = as_json("leaderboard", run, submission)
    assert [(board["official"], len(board["runs"])) for board in boards] == [(True, 6), (False, 1)]
    (board,) = as_json("leaderboard", copy_with(run, tmp_path / "as", official=True), submission)
    assert (board["claims"], [run["rank"] for run in board["runs"]]) == (906, [1, 2, 2, 4, 5, 6, 7])


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("10³", r"10\textsuperscript{3}"),
        ("10⁻⁴", r"10\textsuperscript{$-$}\textsuperscript{4}"),
        ("CO₂ in ㎡", r"CO\textsubscript{2} in m\textsuperscript{2}"),
        ("1½", r"1{\scriptsize\,1/2}"),
        ("2①", r"2\textcircled{\scriptsize 1}"),
        ("x\N{COMBINING MACRON} ≠ λ", r"\={x} $\neq$ $\lambda$"),
        ("Jose\N{COMBINING ACUTE ACCENT}\N{FULLWIDTH PERCENT SIGN} a--b", r"José\% a-{}-b"),
        ("模型 ±5°", "模型 ±5°"),
    ],
)
def test_latex_keeps_what_each_character_means(text, latex):
    assert as_latex(text) == latex


@pytest.fixture
def scitab(real, tmp_path):
    """The real SciTab rows, and a predictions file that is right on two claims in three."""
    rows = json.loads((real / "full/scitab/sci_tab.json").read_text())
    for n, row in enumerate(rows):
        row["prediction"] = row["label"] if n % 3 else "refutes"
    write_csv(tmp_path / "mine.csv", [{k: row[k] for k in ("id", "prediction")} for row in rows])
    return rows, (tmp_path / "mine.csv", "--task", "scitab", "--data", real / "full")


def test_each_label_has_precision_recall_and_f1_and_a_slice(scitab):
    rows, arguments = scitab
    labels = ["supports", "refutes", "not enough info"]
    both = ([row[key] for row in rows] for key in ("label", "prediction"))
    precision, recall, f1, counts = precision_recall_fscore_support(*both, labels=labels)
    (board,) = as_json("leaderboard", *arguments, "--per-label", "--by", "gold")
    scores = board["runs"][0]["scores"]
    assert [score["metric"] for score in scores[:2]] == ["macro_f1", "precision_supports"]
    expected = [value for label in zip(precision, recall, f1, strict=True) for value in label]
    assert [score["value"] for score in scores[1:]] == pytest.approx([*expected, *recall])
    slices = [(score["slice"], score["claims"], score["metric"]) for score in scores[10:]]
    assert slices == [(label, count, "acc") for label, count in zip(labels, counts, strict=True)]
    assert (scores[0]["clusters"], scores[-1]["clusters"]) == (80, 9)
    recalls = csv_rows(*arguments, "--metric", "recall")
    assert [float(row["value"]) for row in recalls] == pytest.approx(recall)
    turned = shown("table", *arguments, "--per-label").splitlines()
    assert turned[1].split()[:2] == ["Run", "mine"] and "f1_not_enough_info" in turned[13]


def test_a_papers_rows_stand_unranked_beside_whole_runs_on_its_data(scitab, real, tmp_path):
    _, arguments = scitab
    mine, *theirs = as_json("leaderboard", *arguments)[0]["runs"]
    assert mine["rank"] == 1 and len(theirs) == 6
    assert all(row["published"] and row["rank"] is row["low"] is None for row in theirs)
    assert {row["name"]: row["value"] for row in theirs}["Paper: GPT-4"] == 0.648
    for layout in ((), ("--wide",)):
        assert all("Paper: GPT-4" in shown(form, *arguments, *layout) for form in FORMATS)
    for without in (("--published", "none"), ("--metric", "acc")):
        assert len(as_json("leaderboard", *arguments, *without)[0]["runs"]) == 1
    claims = loaded("climateviz_claim_only", real / "full").claims
    write_csv(file := tmp_path / "charts.csv", [{"id": c.id, "prediction": "NEI"} for c in claims])
    charts = csv_rows(file, "--task", "climateviz_ct", "--data", real / "full")
    assert [float(row["value"]) for row in charts[1:]] == [0.927, 0.893, 0.778, 0.762]


def test_a_pilots_missing_claims_count_as_wrong(scitab):
    rows, (file, *arguments) = scitab
    write_csv(file, [{"id": row["id"], "prediction": row["label"]} for row in rows[:100]])
    (board,) = as_json("leaderboard", file, *arguments, "--metric", "acc")
    assert (board["claims"], board["runs"][0]["value"]) == (1224, 100 / 1224)
    assert "1,124 claims left out" in board["runs"][0]["notes"]


def test_only_runs_with_probabilities_are_ranked_by_them(labels_only, submission, tmp_path):
    gold = {row["id"]: row["label"] == "Supported" for row in labels_only["samples"]}
    chances = {name: (n % 7 + 3 * gold[name]) / 10 for n, name in enumerate(gold)}
    rows = [{"id": n, "prediction": "Supported", "probability": p} for n, p in chances.items()]
    write_csv(file := tmp_path / "sure.csv", rows)
    (board,) = as_json("leaderboard", submission, file, "--metric", "pair_rank_acc,auroc")
    assert [run["rank"] for run in board["runs"]] == [1, None]
    assert any("cannot be set against pair_acc" in remark for remark in board["remarks"])
    area = board["runs"][0]["scores"][1]
    assert area["value"] == pytest.approx(roc_auc_score([*gold.values()], [*chances.values()]))
    assert area["low"] < area["value"] < area["high"]
    (board,) = as_json("leaderboard", submission, file)
    assert (board["metric"], board["runs"][-1]["name"]) == ("pair_acc", "sure")
    assert "logprobs=True" in refusal("leaderboard", submission, "--metric", "auroc")


def test_wide_keeps_models_of_one_name_apart_by_their_ids(tmp_path):
    tasks = list(results(FORMAT_1)["configs"])[:2]
    for folder, model_id, task in [("a", "v1", 0), ("b", "v2", 1), ("c", "v1", 1), ("d", "v3", 0)]:
        run = copy_with(FORMAT_1, tmp_path / folder, model="m")
        content = results(run)
        content["configs"] = {tasks[task]: content["configs"][tasks[task]]}
        content["configs"][tasks[task]]["metadata"]["claimtasks_model_id"] = model_id
        results_file(run).write_text(json.dumps(content))
    rows = as_json("leaderboard", tmp_path, "--wide")["runs"]
    filled = {row["run"]: set(row["scores"]) for row in rows}
    assert filled == {"m, v1": set(tasks), "m, v2": {tasks[1]}, "m, v3": {tasks[0]}}
