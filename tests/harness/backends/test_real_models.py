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


@pytest.mark.slow
def test_the_main_tasks_locally_and_through_transformers_serve(generated, served, tmp_path):
    tasks = (
        "--tasks",
        "climateviz_ctt,sciclaimeval_test",
        "--metadata",
        json.dumps(metadata(generated)),
    )
    local = (
        "--model",
        "hf-multimodal-cached",
        "--model_args",
        f"pretrained={MODEL}",
        "--device",
        "cpu",
    )
    api = (
        "--model",
        "local-chat-completions",
        "--model_args",
        f"model={MODEL},base_url={served},timeout=900",
    )
    for name, model in {"local": local, "api": api}.items():
        command("lm_eval", *model, *tasks, *RUN, "--output_path", tmp_path / name)
        assert set(results_in(tmp_path / name)["results"]) == {
            "climateviz_ctt",
            "sciclaimeval_test",
        }
        assert len(replies(tmp_path / name)) == 2 and all(replies(tmp_path / name))
