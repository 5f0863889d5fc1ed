import os
import shutil
from pathlib import Path

import huggingface_hub.constants
import pytest
from chat_server import ChatServer, Loopback

from lm_eval_claimtasks.benchmarks.claimsynth.generate import generate
from lm_eval_claimtasks.files import retries
from lm_eval_claimtasks.harness.backends.api.sender import Sender


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    """Share the cores out. Numerical libraries crawl when their threads have to take turns."""
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // len(specs))))


class NothingThere(Loopback):
    def handle(self, handler):
        return 404, (), b""


@pytest.fixture(scope="session", autouse=True)
def _own_surroundings(tmp_path_factory):
    """Models come from the user's hub cache. The user's data is never read or written."""
    with pytest.MonkeyPatch.context() as patch, NothingThere() as mirror:
        patch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CLAIMTASKS_GITHUB_MIRROR", mirror.url)
        patch.setenv("CLAIMTASKS_DATA", str(tmp_path_factory.mktemp("no_data")))
        # The harness runs `pip list` for every result, which is most of a small run's time.
        patch.setattr("lm_eval.evaluator.add_env_info", lambda _results: None)
        yield


@pytest.fixture(autouse=True)
def _no_unfinished_runs():
    """Many tests leave one, which a later test could be offered or, on the same port, resume."""
    yield
    for folder in Path(os.environ["XDG_CACHE_HOME"]).glob("*/unfinished"):  # Never the user's.
        shutil.rmtree(folder)


@pytest.fixture
def clock(monkeypatch):
    """Waits between tries take no time. Lists the seconds that each would have taken."""
    waits, stock = [], Sender._wait

    def wait(self, seconds, step_aside):
        waits.append(seconds)
        stock(self, 0.02 * step_aside, step_aside)

    monkeypatch.setattr(Sender, "_wait", wait)
    monkeypatch.setattr(retries, "_noticed", {})
    return waits


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(scope="session")
def real():
    """Other people's rows and images, read in place."""
    if not (folder := os.environ.get("CLAIMTASKS_TEST_DATA")):
        pytest.skip("CLAIMTASKS_TEST_DATA does not name a folder of real benchmark files")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    generate(folder, charts=6, seed=1)
    return folder


@pytest.fixture
def data(generated, tmp_path, offline):
    """A copy to change, which passes for the user's own data."""
    folder = shutil.copytree(generated, tmp_path / "data")
    (folder / "generated.json").unlink()
    return folder


@pytest.fixture
def server():
    with ChatServer() as running:
        yield running


@pytest.fixture(scope="session")
def tiny_vlm(tmp_path_factory):
    import tiny_models

    return tiny_models.build("idefics3", tmp_path_factory.mktemp("tiny_vlm"))
