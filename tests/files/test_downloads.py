"""The real download code, against a loopback stand-in for the hub and GitHub."""

import hashlib
import json
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from mirror import Mirror
from support import BIN, edit_json, loaded

from lm_eval_claimtasks.benchmarks.sciclaimeval import organisers_results as results
from lm_eval_claimtasks.benchmarks.sciclaimeval import releases
from lm_eval_claimtasks.benchmarks.sciclaimeval.releases import TEST, VAL_V1_0, VAL_V1_1
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files import web
from lm_eval_claimtasks.files.downloads import GitHubFile, HubFile
from lm_eval_claimtasks.files.store import Store

V1_0 = {"val_version": "v1.0"}
MAIN, OLDER = "sciclaimeval/data", "sciclaimeval/v1.0/data"
RESULTS = "sciclaimeval/complete_run_results.json"
CHECKED = [
    f"sciclaimeval_{split}{ending}"
    for split in ("val", "test")
    for ending in ("", "_evidence", "_table_source", "_table_json")
]


@pytest.fixture
def mirror(generated, monkeypatch, tmp_path):
    with Mirror(generated).standing_in(monkeypatch, tmp_path) as running:
        yield running


@pytest.fixture
def released(mirror, generated, monkeypatch):
    """The generated files stand for the release: only the pack's pins are replaced."""
    pin = hashlib.sha256((generated / MAIN / "dev_task1_release.json").read_bytes()).hexdigest()
    release = releases.Release("v1.1", VAL_V1_1.repository, VAL_V1_1.revision, pin)
    monkeypatch.setattr(releases, "VAL_V1_1", release)
    samples = results.read_results(generated / RESULTS).samples(1)
    labels = results.fingerprint(sorted((s.id, s.label) for s in samples))
    monkeypatch.setattr(results, "_OFFICIAL_LABELS", labels)
    return mirror


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def by_hand(generated, folder):
    """Files that the user fetched."""
    shutil.copytree(generated / "sciclaimeval", folder / "sciclaimeval")
    return folder


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def marks(task, folder, **options):
    found = loaded(task, folder, **options)
    said = [*found.split.describe(len(found.claims)), *found.notes, *found.departures]
    official = found.split.is_whole(len(found.claims)) and not found.departures
    return official, found.evidence_verified, said


def test_only_what_a_task_needs_is_fetched_at_its_revision_and_once(mirror, generated, folder):
    loaded("sciclaimeval_test_without_context", folder)
    rows = json.loads((generated / MAIN / "test_task1_release.json").read_text())
    needed = ["test_task1_release.json", *(row["evi_path"] for row in rows)]
    from_hub = [(revision, name) for revision, name in mirror.fetched if name.startswith("data/")]
    assert sorted(from_hub) == sorted((TEST.revision, f"data/{name}") for name in needed)
    mirror.requests.clear()
    loaded("sciclaimeval_test_without_context", folder)
    assert mirror.requests == []


@pytest.mark.parametrize("task", CHECKED)
def test_files_fetched_by_hand_are_checked_once_and_stay_official_offline(
    released, by_hand, task, monkeypatch
):
    assert marks(task, by_hand) == (True, True, [])
    assert not any(name.startswith("data/") for _, name in released.fetched)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert marks(task, shutil.copytree(by_hand, by_hand.with_name("elsewhere"))) == (True, True, [])


@pytest.mark.parametrize(
    ("task", "pattern"),
    [
        ("sciclaimeval_val", "figures/dev/*"),
        ("sciclaimeval_val_table_source", "tables/dev/*"),
        ("sciclaimeval_test_table_json", "tables_json/test/*"),
        ("sciclaimeval_test_evidence", "tables_png/test/*"),
        ("sciclaimeval_test", "papers/test/*"),
    ],
)
def test_altered_evidence_still_runs_and_is_not_official(released, by_hand, task, pattern):
    assert marks(task, by_hand)[0]
    for path in (by_hand / MAIN).glob(pattern):
        path.write_bytes(path.read_bytes() + b"\n")
    official, verified, said = marks(task, by_hand)
    assert not official and not verified and "altered file" in said[0]


@pytest.mark.parametrize("task", CHECKED)
def test_as_many_placeholder_claims_are_custom_data(released, by_hand, task):
    for path in (by_hand / MAIN).glob("*_release.json"):
        edit_json(path, lambda rows: [row.update(claim="A placeholder.") for row in rows])
    released.older = released.folder / "climateviz"
    official, verified, said = marks(task, by_hand)
    assert not official and not verified and said[0] == "custom data"
    assert "partial" not in said[1] and loaded(task, by_hand).split.release is None


@pytest.mark.parametrize(
    ("task", "subtask", "change"),
    [
        ("sciclaimeval_test", "1", {"use_context": "no"}),
        ("sciclaimeval_test_evidence", "2", {"label": "evidence_id_1"}),
    ],
)
def test_an_altered_results_file_is_a_departure(released, by_hand, task, subtask, change):
    edit_json(
        by_hand / RESULTS, lambda c: [s.update(change) for s in c["tasks"][subtask]["samples"]]
    )
    assert marks(task, by_hand) == (False, False, ["1 altered file"])


def test_another_context_budget_is_a_departure_where_a_paper_is_sent(released, by_hand):
    assert marks("sciclaimeval_val", by_hand, context_chars=1)[::2] == (False, ["context budget 1"])
    assert marks("sciclaimeval_val_with_context", by_hand, context_chars=1)[0]


@pytest.mark.parametrize("trouble", ["offline", "closed", "silent", "outage", "masked"])
def test_input_that_cannot_be_checked_runs_marked_and_waits_for_nothing(
    released, by_hand, trouble, monkeypatch, waits
):
    monkeypatch.setattr(web, "_SECONDS_TO_ANSWER", 0.2 if trouble == "silent" else 30)
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        if trouble == "silent":
            nobody.listen()
        if trouble in ("closed", "silent"):
            monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{nobody.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_OFFLINE", str(int(trouble == "offline")))
        released.masked = trouble == "masked"
        if trouble == "outage":
            released.faults = [(503, [("Retry-After", "300")], b"")] * 99
        for task in CHECKED:
            official, verified, said = marks(task, by_hand)
            assert not official and not verified and said.count("unverified input") == 1
    assert sum(waits) <= 4
    assert not list(by_hand.rglob(f"{VAL_V1_1.revision}*"))


@pytest.mark.slow
def test_a_slow_page_of_checksums_leaves_the_result_official(released, by_hand):
    released.delays = [4.2]
    assert marks("sciclaimeval_val", by_hand) == (True, True, [])


@pytest.mark.parametrize("header", [("RateLimit", '"api";r=0;t=200'), ("Retry-After", "200")])
def test_a_rate_limit_on_the_checksums_is_waited_out(released, by_hand, header, waits):
    released.faults = [(429, [header], b"")] * 4
    assert marks("sciclaimeval_val", by_hand) == (True, True, [])
    assert len(waits) == 4 and all(200 <= wait <= 201 for wait in waits)


def test_netrc_does_not_replace_the_token_and_no_other_host_gets_it(
    mirror, generated, tmp_path, monkeypatch
):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    from_netrc = "Basic bWU6b3RoZXI="
    remote = HubFile("o/r", "rev", "data/dev_task1_release.json")
    with Mirror(generated) as storage:
        moved = [remote.url, remote.url.replace(mirror.url, storage.url)]
        mirror.faults = [(307, [("Location", url)], b"") for url in moved]
        remote.download()
    assert (mirror.tokens, storage.tokens) == (["Bearer hf_none"] * 2, [from_netrc])
    GitHubFile("o/r", "rev", "ClimateViz_dev.csv").download()
    assert mirror.tokens[-1] == from_netrc


def test_v1_0_in_the_main_folder_is_recognised_by_its_checksums(mirror, by_hand):
    mirror.newer = mirror.folder / "climateviz"
    for task in ("sciclaimeval_val", "sciclaimeval_val_evidence"):
        assert marks(task, by_hand) == (True, True, ["val v1.0"])


def test_no_picture_is_downloaded_for_rows_that_are_not_a_release(released, by_hand):
    edit_json(by_hand / MAIN / "dev_task1_release.json", lambda rows: rows.pop())
    shutil.rmtree(by_hand / MAIN / "figures")
    with pytest.raises(ClaimTasksError, match="not from an official release"):
        loaded("sciclaimeval_val", by_hand)
    assert released.fetched == []


def test_a_wrong_checksum_saves_nothing(mirror, folder):
    for task in ("climateviz_claim_only", "sciclaimeval_val"):  # Not the files that are pinned.
        with pytest.raises(ClaimTasksError, match="wrong checksum"):
            loaded(task, folder)
    assert files_in(folder) == []
    assert (VAL_V1_1.revision, "data/dev_task1_release.json") in mirror.fetched
    mirror.alter = lambda name, body: body[::-1] if name.endswith(".png") else body
    with pytest.raises(ClaimTasksError, match="wrong checksum"):
        loaded("sciclaimeval_val", folder, **V1_0)
    assert not list(folder.rglob("*.png"))


def test_v1_0_never_mixes_with_v1_1(mirror, folder):
    assert marks("sciclaimeval_val", folder, **V1_0) == (True, True, ["val v1.0"])
    assert {revision for revision, _ in mirror.fetched} == {VAL_V1_0.revision}
    assert (folder / OLDER).exists() and not (folder / MAIN).exists()


@pytest.mark.parametrize("task", ["sciclaimeval_val", "sciclaimeval_test"])
def test_an_outage_and_a_rate_limit_are_waited_out(released, folder, task, waits, caplog):
    released.faults = [(429, [("Retry-After", "120")], b""), *[(503, [], b"")] * 22]
    assert marks(task, folder) == (True, True, [])
    assert waits[0] == 120 and sum(waits) > 600 and "Waiting" in caplog.text


@pytest.mark.parametrize(("status", "cure"), [(401, "hf auth login"), (403, "fine-grained token")])
def test_a_refusal_has_the_hubs_words_and_the_cure(mirror, folder, status, cure, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    mirror.faults = [(status, [("X-Error-Message", "Words of the hub.")], b"")] * 9
    with pytest.raises(ClaimTasksError, match=f"Words of the hub.*{cure}.*gated") as raised:
        loaded("sciclaimeval_test", folder)
    assert mirror.tokens == ["Bearer hf_secret"] and "hf_secret" not in str(raised.value)


def test_a_read_only_folder_stays_as_it_is(released, folder, monkeypatch):
    folder.mkdir(0o555)
    loaded("sciclaimeval_test", folder)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert marks("sciclaimeval_test", folder) == (True, True, []) and files_in(folder) == []


def test_a_generated_folder_never_gets_a_real_file(mirror, generated, folder):
    shutil.copytree(generated, folder)
    next((folder / MAIN / "figures/dev").iterdir()).unlink()
    with pytest.raises(ClaimTasksError, match="missing from this generated folder"):
        loaded("sciclaimeval_val", folder)
    assert mirror.requests == []


@pytest.mark.slow
def test_a_killed_download_leaves_no_half_file_and_two_runs_share_a_folder(mirror, folder):
    stalled, killed = threading.Event(), threading.Event()

    def stall(name, body):
        if name.endswith(".png"):
            stalled.set()
            killed.wait(60)
        return body

    mirror.alter = stall
    with subprocess.Popen([BIN / "claimtasks", "check", "sciclaimeval_test"]) as process:
        assert stalled.wait(60)
        process.kill()
    killed.set()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: loaded("sciclaimeval_test", folder), range(2)))
    kept = files_in(folder / MAIN)
    assert len(kept) > 10
    for path in kept:
        assert path.read_bytes() == (mirror.folder / path.relative_to(folder)).read_bytes()


def test_a_git_blob_id_serves_as_a_checksum(mirror, tmp_path):
    mirror.alter = lambda name, body: b"hello\n"
    name, blob = "Data/ClimateViz_dev.csv", "ce013625030ba8dba906f756967f9e9ca394464a"
    assert Store(tmp_path).fetch("a", GitHubFile("o/r", "rev", name, blob)).read_text() == "hello\n"
    with pytest.raises(ClaimTasksError, match="wrong checksum"):
        Store(tmp_path).fetch("b", GitHubFile("o/r", "rev", name, blob[::-1]))


@pytest.mark.slow
def test_the_real_files_match_their_pins(mirror, real, folder):
    mirror.folder = real / "full"
    for task in ("climateviz_claim_only", "climateviz_claim_only_dev"):
        assert marks(task, folder) == (True, True, [])
