"""The two commands without a new interpreter, which would take most of each test's time."""

import contextlib
import io
import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from lm_eval_claimtasks.cli import main as cli

TASKS = [
    "climateviz_ct",
    "climateviz_ctt_explain",
    "sciclaimeval_test",
    "sciclaimeval_test_evidence",
]
RESULTS = "sciclaimeval/complete_run_results.json"
FORMAT_1 = Path(__file__).parents[1] / "fixtures/format_1_run"
"""A run by commit 5acf8f1 on `generate(charts=2, seed=1)`. Every fourth reply breaks off."""
FORMAT_2 = Path(__file__).parents[1] / "fixtures/format_2_run"
"""A run by 0.2.0 on the same data, with a vote and two filters. Its verdicts stand in prose."""


@dataclass
class Printed:
    out: str
    err: str
    error: str | None


def _call(main, *arguments):
    out, err, error = io.StringIO(), io.StringIO(), None
    with (
        mock.patch.object(sys, "argv", [*map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            error = f"{stop.code} {err.getvalue()}" if stop.code else None
    return Printed(out.getvalue(), err.getvalue(), error)


def claimtasks(*arguments):
    printed = _call(cli.main, "claimtasks", *arguments)
    assert printed.error is None, printed.error
    return printed


def as_json(*arguments):
    return json.loads(claimtasks(*arguments, "--json").out)


def refusal(*arguments):
    printed = _call(cli.main, "claimtasks", *arguments)
    assert printed.error, printed.out
    return printed.error


def logged_run(server, folder, tasks, output, *more, options=None, model="mock"):
    from lm_eval.__main__ import cli_evaluate
    from support import lm_eval_arguments

    arguments = lm_eval_arguments(server, folder, tasks, options, {"model": model})
    with mock.patch("lm_eval.evaluator.add_env_info"):  # It runs `pip list`.
        printed = _call(cli_evaluate, *arguments, "--log_samples", "--output_path", output, *more)
    assert printed.error is None, printed.error
    return output


def results_file(run):
    return next(run.rglob("results_*.json"))


def results(run):
    return json.loads(results_file(run).read_text())


def samples_file(run, task):
    return next(run.rglob(f"samples_{task}_2*.jsonl"))


def samples(run, task):
    return [json.loads(line) for line in samples_file(run, task).read_text().split("\n") if line]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def copy_with(run, folder, **recorded):
    """The run, as if it had recorded this of each of its tasks."""
    content = results(shutil.copytree(run, folder))
    for config in content["configs"].values():
        config["metadata"]["claimtasks"].update(recorded)
    results_file(folder).write_text(json.dumps(content))
    return folder
