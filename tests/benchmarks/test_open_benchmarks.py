"""SciTab and ChartCheck: the real files, with stand-in charts from a loopback bucket."""

import io
import json
import os
import shutil
from urllib.parse import unquote

import pytest
from chat_server import Loopback, digest
from in_process import claimtasks
from mirror import Mirror
from PIL import Image
from support import ROOT, edit_json, evaluate, loaded, read_csv, write_csv

from lm_eval_claimtasks.analysis.audit import audits
from lm_eval_claimtasks.benchmarks.chartcheck import prompts as chartcheck
from lm_eval_claimtasks.benchmarks.scitab import prompts as scitab
from lm_eval_claimtasks.benchmarks.scitab.benchmark import SciTabReader
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.scoring.labels import parse_label
from lm_eval_claimtasks.tasks.catalog import find_task, pack_config
from lm_eval_claimtasks.tasks.table_reader import content_digest

BUCKET = "https://chartfc.s3.amazonaws.com"
CSVS = {"chartcheck_test1": "test.csv", "chartcheck_test2": "test_two.csv"}
PROMPTS = {
    "scitab": scitab.three_labels,
    "scitab_2class": scitab.two_labels,
    "chartcheck_test1": chartcheck.chart,
}


def picture(name, kind="PNG"):
    content = io.BytesIO()
    Image.frombytes("RGB", (4, 4), digest(name.encode())[:48].encode()).save(content, kind)
    return content.getvalue()


class Bucket(Loopback):
    def __init__(self):
        self.asked, self.answer = [], lambda name: (200, (), picture(name))
        super().__init__()

    def handle(self, handler):
        self.asked.append(name := handler.path[1:])
        return self.answer(name)


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    with Bucket() as running:
        yield running


def charts(folder, bucket, *names):
    rows = [
        {"": n, "chart_img": f"{bucket.url}/{name}", "caption": "c", "label": "TRUE", "claim": n}
        for n, name in enumerate(names)
    ]
    (folder / "chartcheck/images").mkdir(parents=True, exist_ok=True)
    write_csv(folder / "chartcheck/test.csv", rows)
    return folder / "chartcheck/images"


@pytest.mark.parametrize("task", PROMPTS)
def test_the_prompt_is_that_of_its_version(task):
    """A changed prompt needs a new task version. UPDATE_SNAPSHOTS=1 rewrites the files."""
    config = pack_config(find_task(task))
    assert config["doc_to_text"] == f"{PROMPTS[task].__module__}.{PROMPTS[task].__name__}"
    doc = {field: f"<{field}>" for field in ("claim", "caption", "table", "images")}
    text = f"version {config['metadata']['version']}\n\n{PROMPTS[task](doc)}\n"
    snapshot = ROOT / "tests/fixtures/prompts" / f"{task}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(text)
    assert text == snapshot.read_text()


@pytest.mark.parametrize(
    ("task", "reply", "label"),
    [
        ("scitab", "Unknown.", "not enough info"),
        ("scitab", "True", "supports"),
        ("scitab", "The claim is not true.", None),
        ("scitab_2class", "Not supported.", "refutes"),
        ("scitab_2class", "Not enough info", None),
        ("chartcheck_test2", " False.", "false"),
        ("chartcheck_test2", "The claim is not true.", "false"),
    ],
)
def test_the_words_for_the_labels(task, reply, label):
    assert parse_label(reply, find_task(task).setting.answers) == label


@pytest.mark.slow
def test_the_whole_test_sets(server, bucket, real, tmp_path, monkeypatch):
    """The model is right only if a claim arrives with its own table or chart."""
    folder, truth, explanations = tmp_path / "data", {}, []
    (folder / "chartcheck").mkdir(parents=True)
    for name in CSVS.values():
        text = (real / "full/chartcheck" / name).read_bytes()
        (folder / "chartcheck" / name).write_bytes(
            text.replace(BUCKET.encode(), bucket.url.encode())
        )
        for row in read_csv(folder / "chartcheck" / name):
            assert row["chart_img"].startswith(bucket.url)
            chart = digest(picture(row["chart_img"].rpartition("/")[2]))
            truth.setdefault(" ".join(row["claim"].split()), []).append((chart, row["label"]))
            if (reason := row["explanation"].strip()) not in row["claim"] + row["caption"]:
                explanations.append(reason)
    for row in json.loads((real / "full/scitab/sci_tab.json").read_text()):
        last = " | ".join(cell.strip() for cell in row["table_content_values"][-1])
        truth.setdefault(" ".join(row["claim"].split()), []).append((last, row["label"]))

    def answer(seen):
        known = truth[" ".join(seen.claim.split())]
        return next((y for shown, y in known if shown in (*seen.images, seen.text)[0]), "No idea.")

    server.answer = answer
    sizes = {"scitab": 1224, "scitab_2class": 868, "chartcheck_test1": 937, "chartcheck_test2": 981}
    with Mirror(real / "full").standing_in(monkeypatch, tmp_path):
        results = evaluate(server, folder, list(sizes), model_args={"num_concurrent": 4})
    for task, size in sizes.items():
        row, ours = results["results"][task], results["configs"][task]["metadata"]["claimtasks"]
        # A few claims stand twice on the same evidence, with different labels.
        assert row["sample_len"] == size and row["acc,none"] > 0.99 and row["parse_rate,none"] == 1
        assert ours["official"] and ours["evidence_verified"] == task.startswith("scitab")
        assert ours["notes"] == ["unverified images"] * task.startswith("chartcheck")
    assert len(bucket.asked) == len(set(bucket.asked)) == 668 + 151
    everything = json.dumps([results["samples"][task] for task in CSVS], default=str)
    assert sum(json.dumps(reason)[1:-1] in everything for reason in explanations[::20]) <= 2


@pytest.mark.slow
def test_the_pinned_files_download_and_the_audit_has_their_rows(real, tmp_path, monkeypatch):
    with Mirror(real / "full").standing_in(monkeypatch, tmp_path) as mirror:
        found = audits(Options(), ["scitab_2class", "chartcheck"])
    assert ("6e279e40eceacd98b771660d79b6a08228d753ab", "test.csv") in mirror.fetched
    scores = {name: audit.blind_acc for name, audit in found.items()}
    expected = {"scitab_2class": 0.722, "chartcheck_test1": 0.537, "chartcheck_test2": 0.585}
    assert scores == pytest.approx(expected, abs=0.01)
    assert not any("custom" in audit.data for audit in found.values())


def test_scitab_is_resampled_by_paper_and_other_rows_are_custom_data(real, tmp_path, offline):
    shutil.copytree(real / "full/scitab", tmp_path / "scitab", copy_function=shutil.copyfile)
    found = loaded("scitab", tmp_path)
    assert len({claim.cluster for claim in found.claims}) == 80
    assert ("Paper: GPT-4", 0.648) in [(f.name, f.value) for f in found.spec.figures("test")]

    def change(rows):
        rows[0]["table_content_values"][0][1] = "0.99"

    edit_json(tmp_path / "scitab/sci_tab.json", change)
    found = loaded("scitab", tmp_path)
    assert found.split.describe(1224) == ["custom data", "1,224 claims"]
    assert not found.evidence_verified and not found.spec.figures(found.split.release)


def test_charts_in_the_folder_are_found_decoded_or_not_whatever_their_format(bucket, tmp_path):
    images = charts(tmp_path, bucket, "a%2526.tif", "b%2526.png", "c%2526.jpg")
    names = "a%2526.tif", unquote("b%2526.png"), "c&.jpg"
    for name, kind in zip(names, ("PNG", "GIF", "PNG"), strict=True):
        (images / name).write_bytes(picture(name, kind))
    claims = sorted(loaded("chartcheck_test1", tmp_path).claims, key=lambda claim: claim.id)
    assert tuple(claim.images[0].name for claim in claims) == names and bucket.asked == []


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ((403, (), b"<Error><Code>AccessDenied</Code></Error>"), "HTTP 403 AccessDenied"),
        ((200, (), b"<html>Sign in</html>"), "is not an image"),
    ],
)
def test_a_failed_download_explains_itself_and_spares_the_others(bucket, tmp_path, response, words):
    images = charts(tmp_path, bucket, *(f"{n}.png" for n in range(20)))
    bucket.answer = lambda name: response if name == "0.png" else (200, (), picture(name))
    with pytest.raises(ClaimTasksError, match=f"(?s)1 of 20.*{words}.*ask them.*only the 19"):
        loaded("chartcheck_test1", tmp_path)
    assert len(list(images.iterdir())) == 19


def test_a_closed_bucket_is_not_asked_for_every_chart(bucket, tmp_path):
    charts(tmp_path, bucket, *(f"{n}.png" for n in range(200)))
    bucket.answer = lambda name: (403, (), b"AllAccessDisabled")
    with pytest.raises(ClaimTasksError, match="200 of 200.*AllAccessDisabled") as raised:
        loaded("chartcheck_test1", tmp_path)
    assert len(bucket.asked) < 40 and "skip_missing" not in str(raised.value)


def test_two_charts_never_share_a_file(bucket, tmp_path):
    charts(tmp_path, bucket, "one/a.png", "two/a.png")
    with pytest.raises(ClaimTasksError, match="file name of another"):
        loaded("chartcheck_test1", tmp_path)


def test_a_readers_unknown_field_is_not_dropped_in_silence(real, monkeypatch):
    fields = SciTabReader.fields
    monkeypatch.setattr(SciTabReader, "fields", lambda *row: fields(*row) | {"evidence": "lost"})
    with pytest.raises(TypeError, match="Unknown fields .'evidence'."):
        loaded("scitab", real / "full")


def test_check_gives_the_digest_to_pin(real, tmp_path):
    rows = json.loads((real / "full/scitab/sci_tab.json").read_text())
    (tmp_path / "scitab").mkdir()
    (tmp_path / "scitab/sci_tab.json").write_text(json.dumps(rows[:5]))
    digest = content_digest(loaded("scitab", tmp_path).claims)
    assert f"digest {digest}" in claimtasks("check", "scitab", "--data", tmp_path).out
