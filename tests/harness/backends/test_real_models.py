"""SmolVLM-256M, in the harness's own process and behind a real server."""

import json
import socket
import subprocess
import time

import pytest
from support import BIN, command, metadata, results_in

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
RUN = "--apply_chat_template", "--limit", 1, "--gen_kwargs", "max_gen_toks=8", "--log_samples"


def replies(output):
    files = sorted(output.rglob("samples_*.jsonl"))
    return [json.loads(file.read_text())["filtered_resps"][0].strip() for file in files]


@pytest.fixture
def served():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    serve = [BIN / "transformers", "serve", "--host", address[0], "--port", str(address[1])]
    with subprocess.Popen([*serve, "--device", "cpu", "--dtype", "float32"]) as process:
        try:
            deadline = time.monotonic() + 300
            while not is_open(address):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            yield f"http://{address[0]}:{address[1]}/v1/chat/completions"
        finally:
            process.kill()


def is_open(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def run(model, model_args, tasks, data, output):
    command(
        *("lm_eval", "--model", model, "--model_args", model_args, "--device", "cpu", *RUN),
        *("--tasks", ",".join(tasks), "--metadata", json.dumps(metadata(data))),
        *("--output_path", output),
    )
    assert set(results_in(output)["results"]) == set(tasks)
    assert len(replies(output)) == len(tasks) and all(replies(output))


@pytest.mark.slow
def test_the_main_tasks_on_the_cached_backend(generated, tmp_path):
    tasks = "climateviz_ctt", "sciclaimeval_test"
    run("hf-multimodal-cached", f"pretrained={MODEL}", tasks, generated, tmp_path)


@pytest.mark.slow
def test_a_chart_through_transformers_serve(generated, served, tmp_path):
    model_args = f"model={MODEL},base_url={served},timeout=900"
    run("local-chat-completions", model_args, ["climateviz_ctt"], generated, tmp_path)
