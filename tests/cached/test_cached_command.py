"""The backend under the `lm_eval` command: killed and resumed, and split over two processes."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from cached_cases import model_folder

pytestmark = pytest.mark.slow

CHARTS = 6
CLAIMS = 4 * CHARTS
WATCHED = Path(__file__).with_name("watched_lm_eval.py")


def lm_eval(folder, name, *options, launcher=(), **environment):
    """The exit status, what the processes did, and the results with each document's reply."""
    events = folder / f"{name}.events"
    command = [
        *(sys.executable, *launcher, WATCHED, "--model", "hf-multimodal-cached", "--device", "cpu"),
        *("--model_args", f"pretrained={model_folder('llava')}", "--apply_chat_template"),
        *("--tasks", "claimsynth_ct", "--metadata", json.dumps({"claimtasks_charts": CHARTS})),
        *("--gen_kwargs", "max_gen_toks=3", "--log_samples", "--output_path", folder / name),
    ]
    environment |= {"EVENTS": str(events), "XDG_CACHE_HOME": str(folder), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [*command, *options], env=os.environ | environment, capture_output=True, text=True
    )
    assert events.exists(), done.stderr
    return done, events.read_text().split()


def outcome(run):
    (results,) = run.rglob("results_*.json")
    (samples,) = run.rglob("samples_*.jsonl")
    replies = {each["doc_id"]: each["resps"] for each in map(json.loads, samples.open())}
    return json.loads(results.read_text())["results"], replies


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    cache = "--use_cache", folder / "cache"
    killed, before = lm_eval(folder, "killed", *cache, "--max_batch_size", "4", KILL_AT_IMAGE="5")
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    done, after = lm_eval(folder, "resumed", *cache)
    assert done.returncode == 0, done.stderr
    return folder, before, after


def test_a_killed_run_repeats_no_finished_reply(resumed):
    _, before, after = resumed
    assert 0 < before.count("reply") < CLAIMS
    assert before.count("reply") + after.count("reply") == CLAIMS


def test_two_processes_split_the_images_and_match_the_resumed_run(resumed):
    folder, _, _ = resumed
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    launcher = [
        *("-m", "torch.distributed.run", "--nproc-per-node", "2"),
        *("--master-addr", "127.0.0.1", "--master-port", port),
    ]
    done, events = lm_eval(folder, "split", launcher=launcher, ACCELERATE_USE_CPU="true")
    assert done.returncode == 0, done.stderr
    assert events.count("reply") == CLAIMS
    assert events.count("image") == CHARTS
    assert outcome(folder / "split") == outcome(folder / "resumed")
