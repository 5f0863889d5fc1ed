"""The real download code, against a loopback stand-in for the hub and GitHub."""

import hashlib
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from chat_server import Loopback
from support import BIN, claimtasks

from lm_eval_claimtasks.benchmarks.sciclaimeval.releases import TEST, VAL_V1_0, VAL_V1_1
from lm_eval_claimtasks.errors import ClaimTasksError
from lm_eval_claimtasks.files.downloads import GitHubFile
from lm_eval_claimtasks.files.store import Store

V1_0 = "--metadata", '{"claimtasks_val_version": "v1.0"}'


class Mirror(Loopback):
    def __init__(self, folder):
        self.folder, self.fetched, self.gated = folder, [], False
        self.alter = lambda name, body: body
        super().__init__()

    def handle(self, handler):
        parts = handler.path.split("/")
        on_hub = "resolve" in parts
        if on_hub and self.gated:
            return 401, [("X-Error-Code", "GatedRepo")], b""
        revision, name = parts[5 if on_hub else 3], "/".join(parts[6 if on_hub else 5 :])
        path = self.folder / ("climateviz" if name.endswith(".csv") else "sciclaimeval") / name
        if not path.is_file():
            return 404, [("X-Error-Code", "EntryNotFound")], b""
        body = path.read_bytes()
        headers = [("ETag", f'"{hashlib.sha256(body).hexdigest()}"'), ("X-Repo-Commit", revision)]
        if handler.command == "GET":
            self.fetched.append((revision, name))
            body = self.alter(name, body)
        return 200, headers, body


@pytest.fixture
def mirror(generated, monkeypatch, tmp_path):
    with Mirror(generated) as running:
        for name in ("HF_ENDPOINT", "CLAIMTASKS_GITHUB_MIRROR"):
            monkeypatch.setenv(name, running.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.setenv("CLAIMTASKS_DATA", str(tmp_path / "data"))
        yield running


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_only_what_a_task_needs_is_fetched_at_its_revision_and_once(mirror, generated):
    assert "ready" in claimtasks("check", "sciclaimeval_test_without_context").stdout
    rows = json.loads((generated / "sciclaimeval/data/test_task1_release.json").read_text())
    needed = ["test_task1_release.json", *(row["evi_path"] for row in rows)]
    from_hub = [(revision, name) for revision, name in mirror.fetched if name.startswith("data/")]
    assert sorted(from_hub) == sorted((TEST.revision, f"data/{name}") for name in needed)
    mirror.fetched.clear()
    claimtasks("check", "sciclaimeval_test_without_context")
    assert mirror.fetched == []


def test_a_wrong_checksum_saves_nothing(mirror, tmp_path):
    for task in ("climateviz_claim_only", "sciclaimeval_val"):  # Not the files that are pinned.
        assert "wrong checksum" in claimtasks("check", task, status=1).stdout
    assert files_in(tmp_path / "data") == []
    assert (VAL_V1_1.revision, "data/dev_task1_release.json") in mirror.fetched
    mirror.alter = lambda name, body: body[::-1] if name.endswith(".png") else body
    assert "wrong checksum" in claimtasks("check", "sciclaimeval_val", *V1_0, status=1).stdout
    assert not list((tmp_path / "data").rglob("*.png"))


def test_v1_0_never_mixes_with_v1_1(mirror, tmp_path):
    claimtasks("check", "sciclaimeval_val", *V1_0)
    assert {revision for revision, _ in mirror.fetched} == {VAL_V1_0.revision}
    assert not (tmp_path / "data/sciclaimeval/data").exists()


def test_the_gated_input_says_how_to_get_access(mirror):
    mirror.gated = True
    said = claimtasks("check", "sciclaimeval_test", status=1).stdout
    assert "gated" in said and "hf auth login" in said


def test_a_read_only_folder_stays_as_it_is(mirror, tmp_path):
    (tmp_path / "data").mkdir(0o555)
    claimtasks("check", "sciclaimeval_test")
    assert files_in(tmp_path / "data") == []
    claimtasks("check", "sciclaimeval_test", env={"HF_HUB_OFFLINE": "1"})


def test_a_generated_folder_never_gets_a_real_file(mirror, data, generated, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    (data / "generated.json").write_bytes((generated / "generated.json").read_bytes())
    next((data / "sciclaimeval/data/figures/dev").iterdir()).unlink()
    claimtasks("check", "sciclaimeval_val", "--data", data, status=1)
    assert mirror.fetched == []


def test_a_killed_download_leaves_no_half_file_and_two_processes_share_a_folder(mirror, tmp_path):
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
        list(pool.map(lambda _: claimtasks("check", "sciclaimeval_test"), range(2)))
    kept = files_in(tmp_path / "data")
    assert len(kept) > 10
    for path in kept:
        assert (
            path.read_bytes() == (mirror.folder / path.relative_to(tmp_path / "data")).read_bytes()
        )


def test_a_git_blob_id_serves_as_a_checksum(mirror, tmp_path):
    mirror.alter = lambda name, body: b"hello\n"
    name, blob = "Data/ClimateViz_dev.csv", "ce013625030ba8dba906f756967f9e9ca394464a"
    assert Store(tmp_path).fetch("a", GitHubFile("o/r", "rev", name, blob)).read_text() == "hello\n"
    with pytest.raises(ClaimTasksError, match="wrong checksum"):
        Store(tmp_path).fetch("b", GitHubFile("o/r", "rev", name, blob[::-1]))


def test_the_real_files_match_their_pins(mirror, real):
    mirror.folder = real / "full"
    said = claimtasks("check", "climateviz_claim_only", "climateviz_claim_only_dev").stdout
    assert "10,004 claims" in said and "5,002 claims" in said and "custom" not in said
