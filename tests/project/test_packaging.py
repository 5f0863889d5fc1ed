"""The wheel, the start-up hook and the direction of imports."""

import ast
import os
import subprocess
import sys
import sysconfig
import venv
from graphlib import TopologicalSorter
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from support import ROOT, lm_eval_arguments

PACKAGE = ROOT / "lm_eval_claimtasks"
# Our own installation, and what only the `hf` extra brings.
LEFT_OUT = (
    "lm_eval_claim",
    "editable_impl",
    "torch",
    "transformers",
    "bert_score",
    "accelerate",
    "peft",
)
LAYERS = [
    "locations",
    "core",
    "files",
    "engines",
    "scoring",
    "tasks",
    "benchmarks",
    "harness",
    "analysis",
    "cli",
]


def python(*arguments, executable=sys.executable, **more):
    done = subprocess.run(
        [executable, *map(str, arguments)], capture_output=True, text=True, **more
    )
    assert done.returncode == 0, done.stderr
    return done


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_up_the_layers_and_only_one_layer_knows_the_harness():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for top, *rest in imports(path):
            assert top != "lm_eval" or layer == "harness", path
            if top == PACKAGE.name:
                assert LAYERS.index(rest[0]) <= LAYERS.index(layer), f"{path} imports {rest}"


def test_no_files_import_one_another_in_a_circle():
    names = {".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in PACKAGE.rglob("*.py")}
    needs = {
        name: {".".join(part) for each in imports(path) for part in (each, each[:-1])}
        & names.keys()
        for name, path in names.items()
    }
    assert set(TopologicalSorter(needs).static_order()) == names.keys()


def test_the_hook_loads_nothing_but_itself(tmp_path):
    loaded = python("-c", "import sys; print(*sys.modules)", cwd=tmp_path).stdout.split()
    ours = [name for name in loaded if name.startswith("lm_eval")]
    assert "lm_eval_claimtasks.harness.registration" in ours and len(ours) == 3
    assert {"numpy", "pydantic", "torch", "logging"}.isdisjoint(loaded)


def test_a_harness_with_another_api_still_imports(tmp_path):
    (tmp_path / "lm_eval/tasks").mkdir(parents=True)
    for name in ("__init__.py", "tasks/__init__.py", "tasks/manager.py", "evaluator.py"):
        (tmp_path / "lm_eval" / name).write_text("VALUE = 7")
    code = "import lm_eval.evaluator, lm_eval.tasks.manager as m; print(m.VALUE)"
    assert python("-c", code, cwd=tmp_path).stdout == "7\n"


@pytest.mark.slow
def test_a_run_of_other_tasks_sees_them_all_and_loads_none_of_ours(tmp_path):
    code = (
        "import sys, lm_eval.evaluator, lm_eval.models; from lm_eval.tasks import TaskManager;"
        "print(*TaskManager().all_tasks, *sys.modules)"
    )
    names = set(python("-c", code, cwd=tmp_path).stdout.split())
    assert {"hellaswag", "climateviz_ctt", "claimtasks"} <= names
    assert not any(name.startswith("lm_eval_claimtasks.benchmarks") for name in names)


@pytest.mark.slow
def test_the_upstream_entry_points_are_declared():
    assert entry_points(group="lm_eval.tasks")["claimtasks"].value.endswith(".task_yamls")
    assert entry_points(group="lm_eval.models")["hf-multimodal-cached"].load().MULTIMODAL


@pytest.mark.slow
@pytest.mark.parametrize("how", ["wheel", "editable"])
def test_install_run_elsewhere_and_uninstall(server, generated, tmp_path, how):
    """A new environment that borrows this one's libraries, but neither torch nor `.pth` files."""
    venv.create(tmp_path / "env")
    theirs = tmp_path / "env/bin/python"
    site = next((tmp_path / "env").glob("lib/*/site-packages"))
    (tmp_path / "libraries").mkdir()
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if not library.name.lstrip("_").startswith(LEFT_OUT):
            (tmp_path / "libraries" / library.name).symlink_to(library)
    (site / "borrowed.pth").write_text(str(tmp_path / "libraries"))

    def run(*arguments):
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return python(*arguments, executable=theirs, cwd=tmp_path, env=env)

    source = ["-e", ROOT] if how == "editable" else [ROOT]
    run("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index", *source)
    done = run("-m", *lm_eval_arguments(server, generated, "claimtasks"), "--limit", 2)
    assert len(server.seen) == 4 and "sciclaimeval_test" in done.stdout
    assert (str(ROOT) in done.stderr) == (how == "editable")
    point = "next(iter(m.entry_points(group='lm_eval.tasks', name='claimtasks'))).load()"
    code = f"import importlib.metadata as m, importlib.resources as r; print(r.files({point}))"
    assert Path(run("-c", code).stdout.strip(), "climateviz/climateviz_ct.yaml").exists()
    said = run("env/bin/claimtasks", "check", "--data", generated).stdout
    assert "ready       climateviz_ctt:" in said and "BERTScore needs torch" in said
    run("-m", "pip", "uninstall", "-y", "lm-eval-claimtasks")
    assert [path.name for path in site.iterdir()] == ["borrowed.pth"]
