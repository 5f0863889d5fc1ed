"""Ways to run the product, and an independent reading of a data folder to check it against."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import lm_eval
from chat_server import digest
from lm_eval.api.model import LM
from lm_eval.tasks import TaskManager

from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.locations import TASK_YAMLS
from lm_eval_claimtasks.tasks.catalog import find_task
from lm_eval_claimtasks.tasks.loading import load

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
FAST_TRIPLETS = {"skip_metrics": "meteor,bertscore,bertscore_all_pairs"}


def metadata(folder, options=None):
    return {f"claimtasks_{k}": v for k, v in {"data": str(folder), **(options or {})}.items()}


def loaded(task, folder, **options):
    chosen = Options.from_metadata(metadata(folder, options))
    return load(find_task(task).with_options(chosen), chosen)


def evaluate(server, folder, tasks, options=None, model_args=None, **arguments):
    """Through the harness's Python API."""
    defaults = {"model": "local-chat-completions", "apply_chat_template": True}
    tasks = tasks.split(",") if isinstance(tasks, str) else tasks
    if str(tasks[0]).endswith(".yaml"):  # Without the harness's own tasks, which take seconds.
        defaults["task_manager"] = TaskManager(None, None, False, metadata(folder, options))
    return lm_eval.simple_evaluate(
        model_args=server.model_args(**model_args or {}) if server else model_args,
        tasks=tasks,
        metadata=metadata(folder, options),
        **defaults | arguments,
    )


def own_task(folder, text, parent="climateviz/climateviz_ct"):
    """A user's YAML on top of one of the pack's, as a list of tasks for `evaluate`."""
    folder.mkdir(exist_ok=True)
    (folder / "own.yaml").write_text(f"include: {TASK_YAMLS / parent}.yaml\n{text}\n")
    return [str(folder / "own.yaml")]


def about(results, task):
    metadata = results["configs"][task]["metadata"]
    return {"signature": metadata["signature"], **metadata["claimtasks"]}


def command(*arguments, status=0, env=None, cwd=None):
    done = subprocess.run(
        [BIN / arguments[0], *map(str, arguments[1:])],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | (env or {}),
        timeout=900,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def claimtasks(*arguments, **more):
    done = command("claimtasks", *arguments, **more)
    assert "Traceback" not in done.stderr
    return done


def lm_eval_arguments(server, folder, tasks, options=None, model_args=None):
    return [
        *("lm_eval", "--model", "local-chat-completions", "--apply_chat_template"),
        *("--model_args", server.model_args(**model_args or {}), "--tasks", tasks),
        *("--metadata", json.dumps(metadata(folder, options))),
    ]


def logged_run(server, folder, tasks, output, *more, options=None, model_args=None):
    """Through the `lm_eval` command. Returns its results file's content."""
    arguments = lm_eval_arguments(server, folder, tasks, options, model_args)
    command(*arguments, "--log_samples", "--output_path", output, *more)
    return results_in(output)


def results_in(output):
    return json.loads(max(output.rglob("results_*.json")).read_text())


def read_csv(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def edit_csv(path, change):
    rows = read_csv(path)
    change(rows)
    write_csv(path, rows)


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


class Agreeable(LM):
    """A model that needs no server, for whole splits."""

    MULTIMODAL, tokenizer_name = True, ""
    loglikelihood = loglikelihood_rolling = None

    def apply_chat_template(self, chat_history, **_):
        return str(chat_history)

    def generate_until(self, requests):
        return ["support"] * len(requests)


class Oracle:
    """A model that is right if, and only if, a claim arrives with its own evidence."""

    def __init__(self, folder):
        self.by_images, self.by_text = {}, {}
        self._read_charts(folder / "climateviz")
        self._read_papers(folder / "sciclaimeval")

    def _read_charts(self, root):
        tables = {row["classification_id"]: row["table"] for row in read_csv(root / "tables.csv")}
        for row in (row for file in root.glob("ClimateViz_*.csv") for row in read_csv(file)):
            chart, claim, label = row["classification_id"], row["generated fact"], row["label"]
            graph = (root / "graphs" / f"{chart}.json").read_text()
            image = digest((root / "charts" / f"{chart}.png").read_bytes())
            self.by_images[claim, (image,)] = label, graph
            self.by_text.setdefault(claim, []).append((tables[chart], label))

    def _read_papers(self, root):
        tasks = json.loads((root / "complete_run_results.json").read_text())["tasks"]
        hidden = {s["id"]: s["label"] for task in tasks.values() for s in task["samples"]}
        for file in (root / "data").glob("*_release.json"):
            for row in json.loads(file.read_text()):
                label = row.get("label") or hidden.get(row.get("claim_id") or row["sample_id"])
                paths = [row[k] for k in ("evi_path", "evidence_id_1", "evidence_id_2") if k in row]
                images = tuple(digest((root / "data" / path).read_bytes()) for path in paths)
                self.by_images[row["claim"], images] = f"<ans>{label}</ans>", None
                if source := row.get("evi_path_original"):
                    as_json = Path(row["evi_path"].replace("tables_png", "tables_json"))
                    table = json.loads((root / "data" / as_json.with_suffix(".json")).read_text())
                    cells = json.dumps(table["table_content_values"], ensure_ascii=False)
                    for text in ((root / "data" / source).read_text().strip(), cells):
                        self.by_text.setdefault(row["claim"], []).append((text, label))

    def half_of_the_time(self, otherwise):
        return lambda seen: self(seen) if digest(seen.claim.encode()) < "8" else otherwise

    def __call__(self, seen):
        if not seen.images:
            own = seen.text.rpartition("Check a claim")[2]
            return next((y for text, y in self.by_text[seen.claim] if text in own), "No idea.")
        own = seen.images[-2:] if "evidence_id_2" in seen.text else seen.images[-1:]
        label, graph = self.by_images.get((seen.claim, tuple(own)), ("No idea.", None))
        if "### JSON Extraction:" in seen.text:
            return f"### JSON Extraction:\n{graph}\n\n### Fact-Checking Label:\n{label}"
        return label


def peak_megabytes(*arguments):
    """Run a command to its end. A fresh interpreter measures it, apart from this process's size."""
    code = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(command("python", "-c", code, BIN / arguments[0], *arguments[1:]).stdout)
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
