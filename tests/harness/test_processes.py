"""`accelerate launch` with two CPU processes."""

import json
import re
import socket

import pytest
from support import command, metadata, results_in

# A random model never writes a label, so this one turns each reply into one.
LAUNCHER = """
import os, sys
from lm_eval.__main__ import cli_evaluate
from lm_eval_claimtasks.harness.backends.cached.model import CachedMultimodalLM as Model
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.core.reply import Reply

stock = Model.answer

def answer(self, requests, finished):
    images = {request.pictures for request in requests if "climate" in request.task_name}
    print(f"rank {self.rank} has {len(images)} charts;", file=sys.stderr)

    def labelled(index, reply):
        label = "Refuted" if fingerprint(reply.text) < "8" else "Supported"
        return finished(index, Reply(label, "stop"))

    stock(self, requests, labelled)

Model.answer = answer
cli_evaluate()
"""


@pytest.mark.slow
def test_two_processes_give_the_metrics_of_one_and_share_out_the_charts(
    generated, tiny_vlm, tmp_path
):
    (script := tmp_path / "launcher.py").write_text(LAUNCHER)
    arguments = [
        *(script, "--model", "hf-multimodal-cached", "--device", "cpu", "--apply_chat_template"),
        *("--model_args", f"pretrained={tiny_vlm},dtype=float32", "--gen_kwargs", "max_gen_toks=6"),
        *("--tasks", "climateviz_ct,sciclaimeval_val", "--limit", 19, "--log_samples"),
        *("--metadata", json.dumps(metadata(generated)), "--output_path"),
    ]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = (
        "accelerate",
        "launch",
        "--multi_gpu",
        "--num_processes",
        2,
        "--main_process_port",
        port,
    )
    command("python", *arguments, tmp_path / "one")
    on_cpu = {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1"}
    said = command(*launch, *arguments, tmp_path / "two", env=on_cpu).stderr
    one, two = (results_in(tmp_path / name) for name in ("one", "two"))
    assert (one["results"], one["task_hashes"]) == (two["results"], two["task_hashes"])
    assert 0 < one["results"]["sciclaimeval_val"]["acc,none"] < 1
    # Of six charts, only one at the boundary may be read twice.
    charts = [int(count) for count in re.findall(r"rank \d has (\d) charts;", said)]
    assert len(charts) == 2 and sum(charts) in (6, 7)
