"""What the hooks, the store and `ClaimTask` assume of lm_eval beyond its documented interface."""

import ast
import importlib
import inspect
from types import SimpleNamespace

import pytest
from lm_eval.api.model import CachingLM, hash_args
from lm_eval.api.task import ConfigurableTask, Task
from lm_eval.loggers import EvaluationTracker
from lm_eval.models.openai_completions import LocalChatCompletion, OpenAIChatCompletion
from lm_eval.tasks import TaskManager
from support import Agreeable, metadata

from lm_eval_claimtasks.harness import registration
from lm_eval_claimtasks.harness.adapter import patch_points
from lm_eval_claimtasks.harness.adapter.harness_cache import HarnessCache
from lm_eval_claimtasks.harness.adapter.stock_payload import stock_greedy_settings
from lm_eval_claimtasks.harness.adapter.task_index import TaskIndex
from lm_eval_claimtasks.harness.adapter.tracker_files import LONGEST_TIME_STAMP, TrackerFiles
from lm_eval_claimtasks.harness.task import ClaimTask

POINTS = [each for each in vars(patch_points).values() if isinstance(each, patch_points.PatchPoint)]
OVERRIDDEN = [
    "aggregation",
    "apply_filters",
    "build_all_requests",
    "construct_requests",
    "doc_iterator",
    "doc_to_image",
    "doc_to_target",
    "doc_to_text",
    "download",
    "fewshot_docs",
    "higher_is_better",
    "override_metric",
    "process_results",
    "set_config",
    "set_fewshot_seed",
    "test_docs",
]


@pytest.mark.parametrize("point", POINTS, ids=lambda point: point.name)
def test_each_patch_is_in_place_and_can_pass_all_arguments_by_name(point):
    importlib.import_module(point.module)
    function = getattr(point.owner(), point.name)
    assert point.module in registration._WATCHED
    assert function.__code__.co_filename == patch_points.__file__
    kinds = {each.kind for each in inspect.signature(function).parameters.values()}
    assert kinds <= {inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY}


def test_a_function_with_other_parameters_is_refused_and_left_alone():
    before = TaskManager.load
    with pytest.raises(TypeError, match="load does not take renamed"):
        patch_points.PatchPoint("lm_eval.tasks.manager", "TaskManager", "load", ("renamed",)).wrap(
            print
        )
    assert TaskManager.load is before


def test_the_index_is_walked_as_the_harness_loads_it(generated, tmp_path):
    (tmp_path / "outer.yaml").write_text(
        "group: outer\ntask: [{group: claimtasks}, {group: inline, task: [{task: climateviz_tt}]}]"
    )
    manager = TaskManager(None, tmp_path, False, metadata(generated))
    index = TaskIndex(manager)
    for spec in ("outer", "climateviz_tt"):
        assert {each.name for each in index.members(spec)} == set(manager.load([spec])["tasks"])
    assert "climateviz" in manager.all_tags and len(list(index.members("climateviz"))) > 1
    assert index.is_group("outer") and not index.is_group("climateviz")
    assert (index.task_class("climateviz_tt"), index.task_class("outer")) == (ClaimTask, None)


def test_the_harness_cache_is_read_as_it_is_written(tmp_path):
    lm = CachingLM(Agreeable(), str(tmp_path / "c.db"))
    cache = HarnessCache.of(lm)
    assert cache.path == tmp_path / "c.db" and cache.is_empty()
    lm.generate_until([SimpleNamespace(args=("A prompt", {}))])
    key = hash_args("generate_until", ("A prompt", {}))
    assert cache.read([key, "other"]) == {key: "support"}
    cache.delete([key])
    assert len(lm.dbdict) == 0 and HarnessCache.of(Agreeable()) is None


@pytest.mark.parametrize("output", ["runs", "runs/named.json"])
def test_the_tracker_writes_the_files_that_are_checked(tmp_path, output):
    tracker = EvaluationTracker(output_path=str(tmp_path / output))
    tracker.general_config_tracker.log_experiment_args("hf", "pretrained=a/b", None, None, False)
    files = TrackerFiles.of(tracker)
    assert files.time_stamp is None
    tracker.save_results_aggregated({}, None)
    tracker.save_results_samples("task", [])
    written = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {files.results(files.time_stamp), files.samples("task", files.time_stamp)}
    assert len(files.time_stamp) <= len(LONGEST_TIME_STAMP)


def test_the_stock_request_settings_are_found(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    assert stock_greedy_settings(LocalChatCompletion(model="Qwen2.5", seed=7)) == (0, 7)
    assert stock_greedy_settings(OpenAIChatCompletion(model="Qwen2.5")) == (1, 1234)
    assert stock_greedy_settings(Agreeable()) is None


@pytest.mark.parametrize("name", OVERRIDDEN)
def test_what_claim_task_overrides_is_still_a_method_with_those_parameters(name):
    ours = inspect.signature(vars(ClaimTask)[name]).parameters.values()
    theirs = inspect.signature(getattr(ConfigurableTask, name)).parameters
    named = [each.name for each in ours if each.kind < each.VAR_POSITIONAL]
    named += [each.name for each in ours if each.kind is each.KEYWORD_ONLY]
    assert set(named) <= set(theirs)


def test_claim_task_shares_no_private_name_with_its_base_classes():
    def private_names(kind):
        tree = ast.parse(inspect.getsource(kind))
        names = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        return {name for name in names if name.startswith("_") and not name.startswith("__")}

    assert private_names(ClaimTask).isdisjoint(
        private_names(Task) | private_names(ConfigurableTask)
    )


def test_the_harness_asks_our_sampler_for_shots_and_keeps_our_documents(generated):
    """`ClaimTask` sets `sampler`, and finds a document's request by the document's identity."""
    manager = TaskManager(None, None, False, metadata(generated))
    task = manager.load("climateviz_tt")["tasks"]["climateviz_tt"]
    first, shot = task.test_docs()[:2]
    task.sampler = SimpleNamespace(sample=lambda **_: [shot])
    assert shot["claim"] in task.fewshot_context(first, 1)
    task.construct_requests = lambda doc, **_: SimpleNamespace(doc=doc)
    ConfigurableTask.build_all_requests(task, limit=1)
    assert task.instances[0].doc is first
