"""Runs and reports for the report's tests."""

import json

from chat_server import ChatServer
from lm_eval.loggers import EvaluationTracker
from support import evaluate
from typer.testing import CliRunner

from lm_eval_claimtasks.cli.main import app

MARKUP = "=1+1</script><img src=x onerror=\"document.title='changed'\"><!-- {{ 7*7 }}"
CHARTS, PAIRS, CHOICE = (
    f'[id="{task}.scores"]'
    for task in ("climateviz_ctt", "sciclaimeval_val", "sciclaimeval_val_evidence")
)


def run(output, answer, data, tasks, options=None, **arguments):
    """Writes what `lm_eval --log_samples` does."""
    model = {"model": output.name, "api_key": "sk-secret"}
    tracker = EvaluationTracker(output_path=str(output))
    with ChatServer(answer) as server:
        results = evaluate(
            server, data, tasks, options, model, evaluation_tracker=tracker, **arguments
        )
    samples = results.pop("samples")
    tracker.save_results_aggregated(results, samples)
    for task, lines in samples.items():
        tracker.save_results_samples(task, lines)
    return output


def report(output, *arguments):
    """Returns what the command said."""
    arguments = ["report", *map(str, arguments), "-o", str(output)]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def docs(folder, task):
    (file,) = folder.rglob(f"samples_{task}_2*.jsonl")
    return [json.loads(line)["doc"] for line in file.read_text().split("\n") if line]
