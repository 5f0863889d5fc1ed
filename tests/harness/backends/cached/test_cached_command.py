"""The backend under the `lm_eval` command: killed and resumed, and split over two processes."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from cached_cases import model_folder, spy
from lm_eval.__main__ import cli_evaluate

from lm_eval_claimtasks.harness.backends.cached.model import CachedMultimodalLM

pytestmark = pytest.mark.slow

CHARTS = 6
CLAIMS = 4 * CHARTS
WATCHED = Path(__file__).parents[3] / "helpers/watched_lm_eval.py"


def arguments(folder, name, *options):
    given = [
        *("--model", "hf-multimodal-cached", "--device", "cpu", "--apply_chat_template"),
        *("--model_args", f"pretrained={model_folder('llava')}"),
        *("--tasks", "claimsynth_ct", "--metadata", json.dumps({"claimtasks_charts": CHARTS})),
        *("--gen_kwargs", "max_gen_toks=3", "--log_samples", "--output_path", folder / name),
    ]
    return list(map(str, [*given, *options]))


def lm_eval(folder, name, *options, launcher=(), **environment):
    """The finished process, and what it did."""
    events = folder / f"{name}.events"
    command = [sys.executable, *launcher, WATCHED, *arguments(folder, name, *options)]
    environment |= {"EVENTS": str(events), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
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
    again = mock.patch("sys.argv", ["lm_eval", *arguments(folder, "resumed", *cache)])
    with again, spy(CachedMultimodalLM, "_reply") as reply:
        cli_evaluate()
    return folder, before.count("reply"), reply.call_count


def test_a_killed_run_repeats_no_finished_reply(resumed):
    _, before, after = resumed
    assert 0 < before < CLAIMS
    assert before + after == CLAIMS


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
