"""Tasks and `claimtasks` commands, with an instant server, on generated data of any size.

python bench/commands.py [CHARTS ...]
"""

import contextlib
import io
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lm_eval
from workload import InstantServer, lm_eval_arguments, measure, metadata

from lm_eval_claimtasks.tasks.catalog import tasks

# These two are timed by triplet_metrics.py.
OPTIONS = {"skip_metrics": "meteor,bertscore,bertscore_all_pairs"}
GENERATED = ("climateviz", "sciclaimeval", "claimsynth")
TASKS = [name for name, spec in tasks().items() if spec.benchmark_name in GENERATED]
GRAPH = "(rain, rose by, 3 mm)\nAnswer: support"


def show(name: str, *command: object) -> None:
    seconds, megabytes = measure(*command)
    print(f"  {name:42} {seconds:6.2f} s {megabytes:5.0f} MB", flush=True)


def start_up() -> None:
    hook = "import lm_eval_claimtasks.harness.registration as r; r.install()"
    root = Path(sys.modules["lm_eval_claimtasks"].__file__).parent.parent
    # Without `site`, so that the hook is not loaded already.
    code = f"import os, time; t = time.perf_counter(); {hook}; print(time.perf_counter() - t)"
    runs = (
        subprocess.check_output([sys.executable, "-S", "-c", code], cwd=root) for _ in range(21)
    )
    print(f"start-up hook, median: {1000 * sorted(map(float, runs))[10]:.2f} ms")
    show("claimtasks --help", "claimtasks", "--help")


def through_python(server: InstantServer, data: Path) -> None:
    for task in TASKS:
        start = time.perf_counter()
        with contextlib.redirect_stderr(io.StringIO()):
            results = lm_eval.simple_evaluate(
                model="local-chat-completions",
                model_args=server.model_args(),
                tasks=[task],
                apply_chat_template=True,
                metadata=metadata(data, OPTIONS),
            )
        claims = results["results"][task]["sample_len"]
        print(
            f"  simple_evaluate {task:34} {time.perf_counter() - start:6.2f} s {claims:7,} claims"
        )


def through_commands(server: InstantServer, data: Path, out: Path) -> None:
    given = "--metadata", json.dumps(metadata(data, OPTIONS))
    for name in ("a", "b"):
        run = lm_eval_arguments(server, data, "claimtasks", OPTIONS, {"model": name})
        show("lm_eval --tasks claimtasks", *run, "--log_samples", "--output_path", out / name)
    show("lm_eval, all tasks", *lm_eval_arguments(server, data, ",".join(TASKS), OPTIONS))
    samples = next((out / "a").rglob("samples_climateviz_ctt_*"))
    commands = {
        "check": (*TASKS, *given),
        "score": ("climateviz_ctt", samples, *given),
        "submit": (out / "a", "--task", "sciclaimeval_test", "-o", out / "submission.json"),
        "compare": (out / "a", out / "b"),
        "leaderboard": (out / "a", out / "b"),
        "audit": given,
        "report": (out / "a", out / "b", "-o", out / "report.html"),
    }
    for name, arguments in commands.items():
        show(f"claimtasks {name}", "claimtasks", name, *arguments)
    print(f"  report: {(out / 'report.html').stat().st_size / 1e6:.1f} MB")
    shutil.rmtree(data / "climateviz/graphs")
    model = "--model", "local-chat-completions", "--model_args", server.model_args()
    show("claimtasks graphs", "claimtasks", "graphs", "--data", data, *model)


def main(*sizes: str) -> None:
    start_up()
    for charts in sizes or ("12", "750"):
        print(f"{charts} charts")
        with tempfile.TemporaryDirectory() as scratch, InstantServer() as server:
            server.REPLY = server.REPLY.replace(b'"support"', json.dumps(GRAPH).encode())
            data = Path(scratch, "data")
            show(
                "claimtasks generate",
                "claimtasks",
                "generate",
                data,
                "--charts",
                charts,
                "--seed",
                77,
            )
            through_python(server, data)
            through_commands(server, data, Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
