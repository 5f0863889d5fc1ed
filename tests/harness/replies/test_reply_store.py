"""What a killed process and a crashed machine leave of a store."""

import shutil
import time
from contextlib import closing

import pytest

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.replies import reply_store
from lm_eval_claimtasks.harness.replies.reply_store import Entry, ReplyStore

ENTRIES = [Entry(str(number), "here", '{"text": "é\u2028\\n"}') for number in range(300)]
KEYS = {entry.key for entry in ENTRIES}


@pytest.fixture
def store(tmp_path):
    with closing(ReplyStore(tmp_path / "live/c.db")) as opened:
        yield opened


def saved_in(path):
    with closing(ReplyStore(path)) as opened:
        return sorted(opened.find(KEYS), key=lambda entry: int(entry.key))


def as_if_killed(store, tmp_path):
    for entry in ENTRIES:
        store.add(entry)
    return shutil.copytree(store.path.parent, tmp_path / "left") / store.path.name


def test_replies_are_synced_soon_and_in_batches_with_no_further_call(store, tmp_path, monkeypatch):
    monkeypatch.setattr(reply_store, "_SECONDS_BETWEEN_COMMITS", 0.1)
    statements = []
    store._database.set_trace_callback(statements.append)
    for entry in ENTRIES:
        store.add(entry)
    deadline = time.monotonic() + 30
    while len(list(store.path.parent.iterdir())) > 1 and time.monotonic() < deadline:
        time.sleep(0.02)
    assert saved_in(shutil.copyfile(store.path, tmp_path / "synced.db")) == ENTRIES
    assert statements.count("COMMIT") < len(ENTRIES) / 10
    assert store._database.execute("PRAGMA synchronous").fetchone() == (2,)  # FULL


def test_a_killed_process_loses_nothing(store, tmp_path):
    assert saved_in(as_if_killed(store, tmp_path)) == ENTRIES


def test_a_log_that_a_crash_cut_short_costs_only_its_last_reply(store, tmp_path, monkeypatch):
    monkeypatch.setattr(reply_store, "_SECONDS_BETWEEN_COMMITS", 600)
    left = as_if_killed(store, tmp_path)
    log = left.with_name("c.db-recent")
    log.write_bytes(log.read_bytes()[:-9] + bytes(4096) + b"\n\xff\xfe\n7")
    assert saved_in(left) == ENTRIES[:-1]


def test_deleting_the_database_starts_afresh(store, tmp_path):
    left = as_if_killed(store, tmp_path)
    left.unlink()
    assert saved_in(left) == []


def test_two_runs_share_a_file(store):
    with closing(ReplyStore(store.path)) as other:
        for number, entry in enumerate(ENTRIES):
            (store if number % 2 else other).add(entry)
    assert set(store.find(KEYS)) == set(ENTRIES)


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "c.db").write_bytes(b"Not a database. " * 100)
    with pytest.raises(ClaimTasksError, match=r"c\.db is damaged"):
        ReplyStore(tmp_path / "c.db")
